import type { Socket } from 'node:net';
import type { Cancel, Clock } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import type { Line } from '../upstream/upstream.js';
import { MessageReader } from '../wire/message-reader.js';
import type { Received } from '../wire/message-reader.js';
import { writeMessage } from '../wire/message-writer.js';
import { WireError } from '../wire/protocol.js';
import type { Message } from '../wire/protocol.js';
import { returnBuffer } from '../wire/spare-buffer.js';
import { encodeText } from '../wire/splice.js';
import type { CloseReason, Outcome, Response } from './outcome.js';
import type { RequestHandler } from './request-handler.js';
import type { Session } from './session.js';

export interface ClientLimits {
  readonly maxRequestBytes: number;
  /** For the calls of all clients together, from their first byte to their answer. */
  readonly maxBufferedBytes: number;
  readonly maxPipelinedCalls: number;
  readonly stallTimeout: number;
}

/** What all connections share. */
export interface ClientHost {
  readonly clock: Clock;
  readonly limits: ClientLimits;
  readonly handler: RequestHandler;
  bufferedBytes: number;
  answered(outcome: Outcome, ms: number, call: Message, session: Session): void;
  rejected(reason: CloseReason, cause: string, session: Session, error?: unknown): void;
  /** The socket is closed and its last call has ended. */
  finished(connection: ClientConnection): void;
}

const SASL_ERROR = Buffer.of(0x04);
/** A connection that holds no more than this is never the one to pay for a full buffer. */
const ALWAYS_BUFFERED_BYTES = 64 << 10;

/** One client. Its calls are answered one at a time and in order, as the metastore does it. */
export class ClientConnection implements Session {
  user: string | undefined = undefined;
  line: Line | undefined = undefined;
  /** In the server's roster. */
  place = 0;
  readonly #socket: Socket;
  readonly #host: ClientHost;
  readonly #reader: MessageReader;
  readonly #calls: Received[] = [];
  #buffered = 0;
  #busy = false;
  /** A large reply is going out in slices. */
  #sending = false;
  /** No more calls will be taken. Those already here are answered first. */
  #ending = false;
  #farewell: Buffer | undefined;
  #closed = false;
  #cancelStall: Cancel | undefined;
  #peer: string | undefined;

  constructor(socket: Socket, host: ClientHost) {
    this.#socket = socket;
    this.#host = host;
    this.#reader = new MessageReader(host.limits.maxRequestBytes, (call) => this.#calls.push(call));
    socket.on('data', (chunk: Buffer) => this.#read(chunk));
    socket.on('end', () => this.endWhenIdle());
    socket.on('drain', () => this.#work());
    // A reset is how many clients and health checks say goodbye.
    socket.on('error', ignore);
    socket.on('close', () => {
      this.#closed = true;
      this.#work();
    });
  }

  /** Asking costs a system call, so a hit never does. */
  get peer(): string {
    const { remoteAddress, remotePort } = this.#socket;
    return (this.#peer ??= remoteAddress ? `${remoteAddress}:${remotePort}` : 'gone');
  }

  /** Has TCP find out if the client has vanished. */
  keepAlive(idleMs: number): void {
    this.#socket.setKeepAlive(true, idleMs);
  }

  endWhenIdle(): void {
    this.#ending = true;
    this.#work();
  }

  destroy(): void {
    this.#socket.destroy();
  }

  #read(chunk: Buffer): void {
    if (this.#ending) return;
    this.#hold(chunk.length);
    const { bufferedBytes, limits } = this.#host;
    if (bufferedBytes > limits.maxBufferedBytes && this.#buffered > ALWAYS_BUFFERED_BYTES) {
      return this.#abort(
        'too_much_buffered',
        `calls in progress exceed ${limits.maxBufferedBytes} bytes`,
      );
    }
    try {
      this.#reader.push(chunk);
    } catch (error) {
      if (!(error instanceof WireError)) return this.#crash(error);
      this.#host.rejected(error.code, error.message, this);
      if (error.code === 'sasl') {
        this.#farewell = Buffer.concat([SASL_ERROR, encodeText(`hms-cache: ${error.message}`)]);
      }
      this.#ending = true;
    }
    this.#work();
  }

  /** Called whenever something has moved: answers what it can, then waits for what it needs. */
  #work(): void {
    const socket = this.#socket;
    this.#cancelStall?.();
    this.#cancelStall = undefined;
    while (!this.#busy && !socket.writableNeedDrain && socket.writable) {
      const call = this.#calls.shift();
      if (!call) break;
      this.#begin(call);
    }

    if (this.#calls.length >= this.#host.limits.maxPipelinedCalls) socket.pause();
    else if (socket.isPaused()) socket.resume();
    if (this.#sending) this.#expectProgress('not_reading');
    if (this.#busy) return;

    const { midMessage } = this.#reader;
    if (this.#closed) return this.#finish();
    if (this.#calls.length === 0 && !midMessage) this.#hold(-this.#buffered);
    if (this.#calls.length === 0 && this.#ending) this.#end();
    if (socket.destroyed) return;
    if (socket.writableLength > 0) this.#expectProgress('not_reading');
    else if (midMessage || this.#ending) this.#expectProgress('half_sent');
  }

  #begin(call: Received): void {
    try {
      const pending =
        call instanceof Promise ? call.then((whole) => this.#answer(whole)) : this.#answer(call);
      if (pending) void this.#stayBusy(pending);
    } catch (error) {
      this.#crash(error);
    }
  }

  async #stayBusy(pending: Promise<void>): Promise<void> {
    this.#busy = true;
    try {
      await pending;
    } catch (error) {
      this.#crash(error);
    }
    this.#busy = this.#sending = false;
    this.#work();
  }

  #answer(call: Message): Promise<void> | undefined {
    const startedAt = this.#host.clock.now();
    const response = this.#host.handler.handle(call, this, startedAt);
    if (!(response instanceof Promise)) return this.#respond(call, response, startedAt);
    return response.then((settled) => this.#respond(call, settled, startedAt));
  }

  #respond(
    call: Message,
    { outcome, reply, close }: Response,
    startedAt: number,
  ): Promise<void> | undefined {
    const { name, seqId } = call;
    let sending;
    if (reply && this.#socket.writable) {
      const message = { name, seqId, type: reply.type, body: reply.body };
      sending = writeMessage(this.#socket, message, this.#reader.framed, () =>
        this.#expectProgress('not_reading'),
      );
      this.#sending = sending !== undefined;
      if (sending) this.#expectProgress('not_reading');
      else if (this.#socket.writableLength === 0) returnBuffer(reply.body);
    }
    this.#hold(-Math.min(call.body.length + name.length + 12, this.#buffered));
    this.#host.answered(outcome, this.#host.clock.now() - startedAt, call, this);

    const lost = this.line?.closed && {
      reason: 'session_lost' as const,
      cause: 'its own metastore connection closed',
    };
    const closing = close ?? lost;
    if (closing) {
      this.#host.rejected(closing.reason, closing.cause, this);
      this.#calls.length = 0;
      this.#ending = true;
    }
    return sending;
  }

  #hold(bytes: number): void {
    this.#buffered += bytes;
    this.#host.bufferedBytes += bytes;
  }

  #expectProgress(reason: 'half_sent' | 'not_reading'): void {
    const { clock, limits } = this.#host;
    this.#cancelStall?.();
    this.#cancelStall = clock.after(limits.stallTimeout, () => {
      // A write can finish without a drain event.
      if (reason === 'not_reading' && this.#socket.writableLength === 0) return this.#work();
      if (this.#ending && reason === 'half_sent') return this.destroy();
      const stalled = reason === 'half_sent' ? 'a call stayed half sent' : 'a reply stayed unread';
      this.#abort(reason, `${stalled} for ${limits.stallTimeout} ms`);
    });
  }

  #end(): void {
    const socket = this.#socket;
    if (socket.writableEnded) return;
    // Closing with input unread resets the connection, which could wipe out the farewell.
    if (this.#farewell) socket.end(this.#farewell);
    else if (socket.writableLength === 0) socket.destroy();
    else socket.destroySoon();
  }

  #crash(error: unknown): void {
    this.#abort('internal', causeOf(error), error);
  }

  #abort(reason: CloseReason, cause: string, error?: unknown): void {
    this.#host.rejected(reason, cause, this, error);
    this.destroy();
  }

  #finish(): void {
    this.#calls.length = 0;
    this.#hold(-this.#buffered);
    this.line?.close();
    this.#host.finished(this);
  }
}

function ignore(): void {}
