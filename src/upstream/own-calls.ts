import thrift from 'thrift';
import service from '../../thrift/generated/Metastore.js';
import types from '../../thrift/generated/metastore_types.js';
import { MessageReader } from '../wire/message-reader.js';
import { MessageType, Type } from '../wire/protocol.js';
import type { Call, Message, Reply } from '../wire/protocol.js';
import { wrap } from '../wire/splice.js';
import { Struct } from '../wire/struct.js';
import { UpstreamError } from './errors.js';

/* The proxy's own calls and exceptions, written and read by the generated code. */

export type Client = service.Client;
export type Exchange = (call: Call) => Promise<Reply>;

const { TApplicationException, TApplicationExceptionType } = thrift.Thrift;

/** Members that the generated code has and its declarations lack. */
type Receive = (input: thrift.TProtocol, type: number, seqId: number) => void;
type Writable = Record<symbol, (output: thrift.TProtocol) => void>;

function capture(write: (transport: thrift.TTransport) => void): Buffer {
  let bytes: Buffer = Buffer.alloc(0);
  write(new thrift.TBufferedTransport(undefined, (flushed) => (bytes = flushed ?? bytes)));
  return bytes;
}

function begin<Value>(invoke: (client: Client) => Promise<Value>): {
  call: Message;
  client: Client;
  result: Promise<Value>;
} {
  let started!: { client: Client; result: Promise<Value> };
  let call!: Message;
  const bytes = capture((transport) => {
    const client = new service.Client(transport, thrift.TBinaryProtocol);
    started = { client, result: invoke(client) };
  });
  // One chunk is delivered at once, and never as a promise.
  new MessageReader(Infinity, (message) => (call = message as Message)).push(bytes);
  return { call, ...started };
}

/** For a call whose reply is read as bytes. */
export function encodeCall(invoke: (client: Client) => Promise<unknown>): Call {
  return begin(invoke).call;
}

/** Rejects with what `exchange` rejects with, or with the server's TApplicationException. */
export async function callOver<Value>(
  exchange: Exchange,
  invoke: (client: Client) => Promise<Value>,
): Promise<Value> {
  const { call, client, result } = begin(invoke);
  const { type, body } = await exchange(call);
  const input = new thrift.TBinaryProtocol(new thrift.TFramedTransport(body));
  (client as unknown as Record<string, Receive>)[`recv_${call.name}`](input, type, call.seqId);
  return result;
}

/** Undefined if the metastore answers with an exception. Rejects if it does not answer. */
export function askText(
  exchange: Exchange,
  invoke: (client: Client) => Promise<string>,
): Promise<string | undefined> {
  return callOver(exchange, invoke).catch((error: unknown) =>
    error instanceof UpstreamError ? Promise.reject(error) : undefined,
  );
}

export function encodeStruct(struct: object): Buffer {
  return capture((transport) => {
    (struct as Writable)[Symbol.for('write')](new thrift.TBinaryProtocol(transport));
    transport.flush();
  });
}

/** Builds an INTERNAL_ERROR, after which Trino and Hive's client up to 3.1 try the call again. */
export function retryableError(message: string): Reply {
  const exception = new TApplicationException(TApplicationExceptionType.INTERNAL_ERROR, message);
  // The package writes `code` where it means `type`.
  exception.code = TApplicationExceptionType.INTERNAL_ERROR;
  return { type: MessageType.EXCEPTION, body: encodeStruct(exception) };
}

/** Builds a MetaException, after which no client tries an alter again. */
export function metaException(resultField: number, message: string): Reply {
  const exception = encodeStruct(new types.MetaException({ message }));
  return { type: MessageType.REPLY, body: wrap(resultField, Type.STRUCT, exception) };
}

function isApplicationException({ type, body }: Reply, kind: number): boolean {
  return type === MessageType.EXCEPTION && new Struct(body).int32(2) === kind;
}

export function isUnknownMethod(reply: Reply): boolean {
  return isApplicationException(reply, TApplicationExceptionType.UNKNOWN_METHOD);
}

export function isProtocolError(reply: Reply): boolean {
  return isApplicationException(reply, TApplicationExceptionType.PROTOCOL_ERROR);
}

/** The text of the exception, declared or not, that a reply carries. */
export function exceptionText({ type, body }: Reply): string {
  const result = new Struct(body);
  const exception = type === MessageType.EXCEPTION ? result : result.struct(result.fields[0]?.id);
  return exception?.text(1) ?? 'no reason given';
}
