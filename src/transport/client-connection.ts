import type { Socket } from 'node:net';
import type { Cancel, Clock } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import type { Received } from '../wire/message-reader.js';
import { WireError } from '../wire/protocol.js';
import type { Message } from '../wire/protocol.js';
import { returnBuffer } from '../wire/spare-buffer.js';
import { encodeText } from '../wire/splice.js';
import { Channel } from './channel.js';
import type { ChannelEvents } from './channel.js';
import type { CallHandler, ClientAddress, CloseReason, Response } from './response.js';

export interface ClientLimits {
  readonly maxRequestBytes: number;
  /** For the calls of all clients together, from their first byte to their answer. */
  readonly maxBufferedBytes: number;
  readonly maxPipelinedCalls: number;
  readonly stallTimeout: number;
}

/** What a connection needs of the listener that accepted it. */
export interface ConnectionOwner {
  readonly clock: Clock;
  readonly limits: ClientLimits;
  bufferedBytes: number;
  openHandler(client: ClientAddress): CallHandler;
  /** The proxy is closing a connection. `fields` go to the log. */
  onRejected(reason: CloseReason, fields: object): void;
  /** The socket is closed, and its last call has ended. */
  onFinished(connection: ClientConnection): void;
}

const SASL_ERROR = Buffer.of(0x04);
/** When the shared buffer is full, a connection that holds no more than this is spared. */
const ALWAYS_BUFFERED_BYTES = 64 << 10;
const MESSAGE_HEAD_BYTES = 12;

/**
 * The queue of one client's calls. They are answered one at a time and in order, as the metastore
 * answers them. A client that sends too much, or stops halfway through a call or a reply, is closed.
 */
export class ClientConnection implements ChannelEvents {
  /** Its index in the listener's roster. */
  place = 0;
  readonly channel: Channel;
  readonly #owner: ConnectionOwner;
  readonly #handler: CallHandler;
  readonly #calls: Received[] = [];
  #buffered = 0;
  /** A call is waiting for its answer, or its reply is still going out. */
  #busy = false;
  #sendingSlices = false;
  /** No more calls will be taken. Those that have arrived are answered first. */
  #ending = false;
  #lastBytes: Buffer | undefined;
  #closed = false;
  #cancelStallTimer: Cancel | undefined;

  constructor(socket: Socket, owner: ConnectionOwner) {
    this.#owner = owner;
    this.channel = new Channel(socket, { maxMessageBytes: owner.limits.maxRequestBytes }, this);
    this.#handler = owner.openHandler(this.channel);
  }

  onBytes(count: number): boolean {
    if (this.#ending) return false;
    this.#countBuffered(count);
    const { bufferedBytes, limits } = this.#owner;
    if (bufferedBytes <= limits.maxBufferedBytes || this.#buffered <= ALWAYS_BUFFERED_BYTES) {
      return true;
    }
    this.#abort('too_much_buffered', `calls in progress exceed ${limits.maxBufferedBytes} bytes`);
    return false;
  }

  onMessage(call: Received): void {
    this.#calls.push(call);
  }

  onFault(error: unknown): void {
    if (!(error instanceof WireError)) return this.#crash(error);
    this.#report(error.code, error.message);
    if (error.code === 'sasl') {
      this.#lastBytes = Buffer.concat([SASL_ERROR, encodeText(`hms-cache: ${error.message}`)]);
    }
    this.#ending = true;
  }

  /** Answers what it can, and then waits for whatever it needs next. */
  onProgress(): void {
    const { channel } = this;
    this.#cancelStallTimer?.();
    this.#cancelStallTimer = undefined;
    while (!this.#busy && !channel.congested && channel.writable) {
      const call = this.#calls.shift();
      if (!call) break;
      this.#begin(call);
    }

    channel.setPaused(this.#calls.length >= this.#owner.limits.maxPipelinedCalls);
    if (this.#sendingSlices) this.#expectProgress('not_reading');
    if (this.#busy) return;

    if (this.#closed) return this.#finish();
    if (this.#calls.length === 0 && !channel.midMessage) this.#countBuffered(-this.#buffered);
    if (this.#calls.length === 0 && this.#ending) channel.end(this.#lastBytes);
    if (channel.destroyed) return;
    if (channel.hasUnsentBytes) this.#expectProgress('not_reading');
    else if (channel.midMessage || this.#ending) this.#expectProgress('half_sent');
  }

  onEnd(): void {
    this.endWhenIdle();
  }

  /** An error is not logged: a reset is how many clients and health checks say goodbye. */
  onClose(): void {
    this.#closed = true;
    this.onProgress();
  }

  endWhenIdle(): void {
    this.#ending = true;
    this.onProgress();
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
    this.#busy = this.#sendingSlices = false;
    this.onProgress();
  }

  #answer(call: Message): Promise<void> | undefined {
    const response = this.#handler.handle(call);
    if (!(response instanceof Promise)) return this.#respond(call, response);
    return response.then((settled) => this.#respond(call, settled));
  }

  #respond({ name, seqId, body }: Message, { reply, close }: Response): Promise<void> | undefined {
    let sending;
    if (reply && this.channel.writable) {
      const message = { name, seqId, type: reply.type, body: reply.body };
      sending = this.channel.send(message, () => this.#expectProgress('not_reading'));
      this.#sendingSlices = sending !== undefined;
      if (sending) this.#expectProgress('not_reading');
      else if (!this.channel.hasUnsentBytes) returnBuffer(reply.body);
    }
    this.#countBuffered(-Math.min(body.length + name.length + MESSAGE_HEAD_BYTES, this.#buffered));
    if (close) {
      this.#report(close.reason, close.cause);
      this.#calls.length = 0;
      this.#ending = true;
    }
    return sending;
  }

  #countBuffered(bytes: number): void {
    this.#buffered += bytes;
    this.#owner.bufferedBytes += bytes;
  }

  #expectProgress(reason: 'half_sent' | 'not_reading'): void {
    const { clock, limits } = this.#owner;
    this.#cancelStallTimer?.();
    this.#cancelStallTimer = clock.after(limits.stallTimeout, () => {
      // A write can finish without a drain event.
      if (reason === 'not_reading' && !this.channel.hasUnsentBytes) return this.onProgress();
      if (this.#ending && reason === 'half_sent') return this.channel.destroy();
      const stalled = reason === 'half_sent' ? 'a call stayed half sent' : 'a reply stayed unread';
      this.#abort(reason, `${stalled} for ${limits.stallTimeout} ms`);
    });
  }

  #report(reason: CloseReason, cause: string, err?: unknown): void {
    const { user } = this.#handler.identity;
    this.#owner.onRejected(reason, { cause, client: this.channel.peer, user, err });
  }

  #crash(error: unknown): void {
    this.#abort('internal', causeOf(error), error);
  }

  #abort(reason: CloseReason, cause: string, error?: unknown): void {
    this.#report(reason, cause, error);
    this.channel.destroy();
  }

  #finish(): void {
    this.#calls.length = 0;
    this.#countBuffered(-this.#buffered);
    this.#handler.close();
    this.#owner.onFinished(this);
  }
}
