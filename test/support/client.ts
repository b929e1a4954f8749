import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import type { SaslSession } from '../../src/transport/sasl/security-layer.js';
import { MessageReader } from '../../src/wire/message-reader.js';
import { encodeMessage } from '../../src/wire/message-writer.js';
import { MessageType } from '../../src/wire/protocol.js';
import type { Message } from '../../src/wire/protocol.js';
import { decode, encode } from './codec.js';
import type { Fields } from './codec.js';
import { frameOf, readFrom } from './framing.js';

export type Request = readonly [method: string, args: Fields];

export interface ClientOptions {
  user?: string;
  framed?: boolean;
  tls?: tls.ConnectionOptions;
}

export function callBytes([name, args]: Request, seqId = 1, type: number = MessageType.CALL) {
  return encodeMessage({ name, type, seqId, body: encode(args) });
}

/** A Thrift client that can pipeline, and shows each reply as it came. */
export class Client {
  readonly closed;
  readonly #waiting: { resolve: (reply: any) => void; reject: (error: Error) => void }[] = [];
  #seqId = 0;

  constructor(
    readonly socket: net.Socket,
    readonly framed = false,
    readonly sasl?: SaslSession,
  ) {
    const reader = new MessageReader(2 ** 31, (reply) => this.#waiting.shift()?.resolve(reply));
    socket.setNoDelay(true).on('error', () => {});
    readFrom(socket, sasl, (chunk) => reader.push(chunk));
    this.closed = new Promise((resolve) => socket.on('close', resolve)).then(() => {
      for (const { reject } of this.#waiting.splice(0)) reject(new Error('connection closed'));
    });
  }

  static async connect(port: number, options: ClientOptions = {}) {
    const address = { port, host: '127.0.0.1' };
    const socket = options.tls ? tls.connect({ ...address, ...options.tls }) : net.connect(address);
    await once(socket, options.tls ? 'secureConnect' : 'connect');
    const client = new Client(socket, options.framed);
    if (options.user) await client.ok(['set_ugi', { 1: options.user, 2: [] }]);
    return client;
  }

  nextReply() {
    if (this.socket.destroyed) return Promise.reject(new Error('connection closed'));
    return new Promise<Message>((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  async send(name: string, body: Buffer) {
    const seqId = ++this.#seqId;
    const arriving = this.nextReply();
    const bytes = encodeMessage({ name, type: MessageType.CALL, seqId, body }, this.framed);
    this.socket.write(frameOf(bytes, this.sasl));
    const reply = await arriving;
    if (reply.seqId !== seqId || reply.name !== name)
      throw new Error(`${name} got another's reply`);
    return reply;
  }

  /** `error` is the text of any exception, and `field` the result field of a declared one. */
  async call([name, args]: Request) {
    const { type, body } = await this.send(name, encode(args));
    const result = decode(body);
    if (type === MessageType.EXCEPTION) {
      return { body, error: String(result[1]), applicationError: result[2] as number };
    }
    const field = Number(Object.keys(result)[0] ?? 0);
    return field ? { body, error: String(result[field][1]), field } : { body, value: result[0] };
  }

  async ok(request: Request) {
    const { value, error } = await this.call(request);
    if (error !== undefined) throw new Error(`${request[0]} failed: ${error}`);
    return value;
  }

  close() {
    this.socket.destroy();
  }
}
