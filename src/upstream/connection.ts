import net from 'node:net';
import tls from 'node:tls';
import type { Cancel, Clock } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import { MessageReader } from '../wire/message-reader.js';
import type { Received } from '../wire/message-reader.js';
import { writeMessage } from '../wire/message-writer.js';
import { MessageType } from '../wire/protocol.js';
import type { Call, Message, Reply } from '../wire/protocol.js';
import { isSuccess } from '../wire/result.js';
import { isCleanException } from './clean-exceptions.js';
import { UpstreamError } from './errors.js';
import type { UpstreamFault } from './errors.js';
import { isProtocolError } from './own-calls.js';

export interface Address {
  readonly host: string;
  readonly port: number;
}

export function formatAddress({ host, port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

export interface ConnectionOptions {
  readonly clock: Clock;
  readonly connectTimeout: number;
  readonly maxReplyBytes: number;
  readonly framed: boolean;
  readonly tls: tls.SecureContext | undefined;
}

export interface Patience {
  /** How long the server may stay silent. */
  readonly timeout: number;
  /** Called each time that it has been silent for a connect timeout. */
  readonly onSlow?: () => void;
}

interface Awaited {
  readonly name: string;
  readonly resolve: (reply: Reply) => void;
  readonly reject: (error: UpstreamError) => void;
  cancelWatch: Cancel | undefined;
}

const KEEP_ALIVE_MS = 30_000;
/** Of a very large reply. In bytes, because TLS gives chunks a quarter the size of plain ones. */
const TURN_BYTES = 128 << 10;

/** One socket to a metastore, with one call at a time. Any fault closes it for good. */
export class Connection {
  readonly address: Address;
  onClose: (() => void) | undefined;
  /** The worst that it has answered with so far: see `clean-exceptions.ts`. */
  exceptions: 'none' | 'clean' | 'unclean' = 'none';
  readonly #options: ConnectionOptions;
  readonly #socket: net.Socket;
  readonly #reader: MessageReader;
  #seqId = 0;
  #awaited: Awaited | undefined;
  #heardAt = 0;
  #readInTurn = 0;
  #closed = false;

  private constructor(address: Address, socket: net.Socket, options: ConnectionOptions) {
    this.address = address;
    this.#options = options;
    this.#socket = socket;
    this.#reader = new MessageReader(options.maxReplyBytes, (reply) => this.#receive(reply));
    socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    socket.on('data', (chunk: Buffer) => this.#read(chunk));
    socket.on('end', () => this.fail('lost', 'it closed the connection'));
    socket.on('error', (error) => this.fail('lost', causeOf(error)));
  }

  static open(address: Address, options: ConnectionOptions): Promise<Connection> {
    const { host, port } = address;
    const { clock, connectTimeout, tls: secureContext } = options;
    return new Promise((resolve, reject) => {
      const servername = net.isIP(host) ? undefined : host;
      const socket = secureContext
        ? tls.connect({ host, port, servername, secureContext })
        : net.connect({ host, port });
      const fail = (code: UpstreamFault, cause: string): void => {
        cancel();
        socket.destroy();
        reject(new UpstreamError(code, describe(address, cause)));
      };
      const cancel = clock.after(connectTimeout, () => {
        fail('timeout', `no connection within ${connectTimeout} ms`);
      });
      const onError = (error: Error): void => fail('unreachable', causeOf(error));
      socket.on('error', onError).once(secureContext ? 'secureConnect' : 'connect', () => {
        cancel();
        socket.off('error', onError);
        resolve(new Connection(address, socket, options));
      });
    });
  }

  get closed(): boolean {
    return this.#closed;
  }

  exchange({ name, body }: Call, patience: Patience): Promise<Reply> {
    if (this.#closed) {
      return Promise.reject(new UpstreamError('lost', describe(this.address, 'connection closed')));
    }
    return new Promise((resolve, reject) => {
      const awaited: Awaited = { name, resolve, reject, cancelWatch: undefined };
      this.#awaited = awaited;
      this.#seqId = (this.#seqId + 1) | 0;
      const message = { name, type: MessageType.CALL, seqId: this.#seqId, body };
      const heard = (): void => void (this.#heardAt = this.#options.clock.now());
      void writeMessage(this.#socket, message, this.#options.framed, heard);
      heard();
      this.#watch(awaited, patience, 0);
    });
  }

  /** Closing is what keeps a late reply from reaching the next caller. */
  fail(code: UpstreamFault, cause: string): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#socket.destroy();
    this.#takeAwaited()?.reject(new UpstreamError(code, describe(this.address, cause), true));
    this.onClose?.();
  }

  close(): void {
    this.fail('lost', 'the proxy closed the connection');
  }

  #watch(awaited: Awaited, patience: Patience, silence: number): void {
    const { clock, connectTimeout } = this.#options;
    awaited.cancelWatch = clock.after(Math.min(patience.timeout - silence, connectTimeout), () => {
      const quiet = clock.now() - this.#heardAt;
      if (quiet >= patience.timeout) {
        return this.fail('timeout', `no reply within ${patience.timeout} ms`);
      }
      // Node's timers may fire a millisecond early.
      if (quiet >= connectTimeout - 1) patience.onSlow?.();
      this.#watch(awaited, patience, quiet);
    });
  }

  #takeAwaited(): Awaited | undefined {
    const awaited = this.#awaited;
    this.#awaited = undefined;
    awaited?.cancelWatch?.();
    return awaited;
  }

  #read(chunk: Buffer): void {
    this.#heardAt = this.#options.clock.now();
    try {
      this.#reader.push(chunk);
    } catch (error) {
      return this.fail('bad_reply', `its reply is unusable: ${causeOf(error)}`);
    }
    if (!this.#awaited && this.#reader.midMessage) this.fail('bad_reply', 'it spoke unasked');
    else if (this.#reader.midLargeMessage) this.#letOthersRun(chunk.length);
  }

  /** Node would read 32 chunks in a row, and V8 answers each with some milliseconds of marking. */
  #letOthersRun(bytesRead: number): void {
    this.#readInTurn += bytesRead;
    if (this.#readInTurn < TURN_BYTES) return;
    this.#readInTurn = 0;
    this.#socket.pause();
    setImmediate(() => this.#socket.resume());
  }

  #receive(received: Received): void {
    const awaited = this.#takeAwaited();
    if (!awaited) return this.fail('bad_reply', 'it spoke unasked');
    if (received instanceof Promise) void received.then((reply) => this.#settle(awaited, reply));
    else this.#settle(awaited, received);
  }

  #settle(awaited: Awaited, reply: Message): void {
    const isAnswer = reply.type === MessageType.REPLY || reply.type === MessageType.EXCEPTION;
    if (!isAnswer || reply.seqId !== this.#seqId || reply.name !== awaited.name) {
      this.close();
      const cause = describe(this.address, 'its reply belongs to another call');
      return awaited.reject(new UpstreamError('bad_reply', cause, true));
    }
    if (!isSuccess(reply) && this.exceptions !== 'unclean') {
      this.exceptions = isCleanException(reply.name, reply) ? 'clean' : 'unclean';
    }
    // After a protocol error the server has not read all of the call, and is out of step.
    if (isProtocolError(reply)) this.close();
    awaited.resolve(reply);
  }
}

function describe(address: Address, cause: string): string {
  return `the metastore at ${formatAddress(address)} did not answer: ${cause}`;
}
