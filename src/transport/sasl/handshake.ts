import type { Duplex } from 'node:stream';
import { AuthenticationError } from '../../identity/authentication-error.js';
import { quoted } from '../../runtime/errors.js';

export const Status = { START: 1, OK: 2, BAD: 3, ERROR: 4, COMPLETE: 5 } as const;

const HEAD_BYTES = 5;
/** Active Directory's largest ticket is just under this. */
const MAX_PAYLOAD_BYTES = 64 << 10;
/** No mechanism has more messages in one direction. */
const MAX_MESSAGES = 4;
const MAX_EARLY_CHUNKS = 64;

/** The peer has answered with a refusal. */
export class PeerRefusal extends AuthenticationError {}

/** The socket closed in the handshake. */
export class HandshakeCutOff extends Error {
  readonly code = 'HANDSHAKE_CUT_OFF';
}

/** The peer's first bytes are not SASL. */
export class NotSasl extends AuthenticationError {
  readonly opening: Buffer;

  constructor(opening: Buffer) {
    super('the peer does not speak SASL');
    this.opening = opening;
  }
}

export function handshakeMessage(status: number, payload: Buffer | string = ''): Buffer {
  const message = Buffer.concat([Buffer.alloc(HEAD_BYTES, status), Buffer.from(payload)]);
  message.writeUInt32BE(message.length - HEAD_BYTES, 1);
  return message;
}

/**
 * The messages of Thrift's SASL handshake on one socket: each is a status, a length and a payload.
 * The peer is not yet trusted, so what it can make the proxy hold is small.
 */
export class Handshake {
  /** The bytes that have been set aside for the peer's messages so far. */
  heldBytes = 0;
  /** Called before more are. */
  onGrowth: ((count: number) => void) | undefined;
  readonly #socket: Duplex;
  /** What has arrived and has not been asked for. */
  readonly #early: Buffer[] = [];
  #earlyBytes = 0;
  #received = 0;
  #failure: Error | undefined;
  #wake: (() => void) | undefined;

  constructor(socket: Duplex) {
    this.#socket = socket;
    socket.on('data', this.#onData).on('end', this.#onEnd).on('close', this.#onEnd);
    // An error always closes the socket, and is reported then.
    socket.on('error', () => {});
  }

  send(...messages: Buffer[]): void {
    this.#socket.write(Buffer.concat(messages));
  }

  /** Rejects unless the next message has one of the statuses. */
  async receive(...expected: number[]): Promise<Buffer> {
    if (++this.#received > MAX_MESSAGES) throw new AuthenticationError('the handshake is too long');
    await this.#arrival();
    const [opening] = this.#early;
    const status = opening[0];
    if (status < Status.START || status > Status.COMPLETE) throw new NotSasl(opening);
    const size = (await this.#read(HEAD_BYTES)).readUInt32BE(1);
    if (size > MAX_PAYLOAD_BYTES)
      throw new AuthenticationError(`a message of ${size} bytes is too large for a handshake`);
    this.#grow(size);
    const payload = await this.#read(size);
    if (expected.includes(status)) return payload;
    if (status === Status.BAD || status === Status.ERROR)
      throw new PeerRefusal(quoted(payload.toString()));
    throw new AuthenticationError('the messages of the handshake are out of order');
  }

  /** Makes the step that is under way, or the next one, reject. */
  fail(error: Error): void {
    this.#failure ??= error;
    this.#early.length = 0;
    this.#wake?.();
  }

  /** Gives the socket up, with whatever followed the handshake. Its new reader must start in this turn. */
  finish(): void {
    if (this.#failure) throw this.#failure;
    const socket = this.#socket.off('data', this.#onData);
    socket.off('end', this.#onEnd).off('close', this.#onEnd);
    if (this.#early.length === 0) return;
    socket.pause().unshift(Buffer.concat(this.#early));
    socket.resume();
  }

  readonly #onData = (chunk: Buffer): void => {
    if (this.#failure) return;
    // A chunk that a step is waiting for is copied, and gone, before the next one comes.
    if (!this.#wake) this.#grow(chunk.length);
    this.#earlyBytes += chunk.length;
    if (this.#early.push(chunk) > MAX_EARLY_CHUNKS || this.#earlyBytes > 2 * MAX_PAYLOAD_BYTES)
      this.fail(new AuthenticationError('too much was sent before the handshake had ended'));
    this.#wake?.();
  };

  readonly #onEnd = (): void => {
    const cause = this.#socket.errored?.message ?? 'it closed the connection';
    // What has arrived can still be read: it may be the peer's reason for leaving.
    this.#failure ??= new HandshakeCutOff(cause);
    this.#wake?.();
  };

  #grow(count: number): void {
    this.heldBytes += count;
    this.onGrowth?.(count);
  }

  async #arrival(): Promise<void> {
    while (this.#early.length === 0) {
      if (this.#failure) throw this.#failure;
      await new Promise<void>((wake) => (this.#wake = wake));
      this.#wake = undefined;
    }
  }

  async #read(size: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(size);
    for (let filled = 0; filled < size;) {
      const chunk = this.#early.at(0);
      if (!chunk) {
        await this.#arrival();
        continue;
      }
      const copied = chunk.copy(bytes, filled);
      filled += copied;
      this.#earlyBytes -= copied;
      if (copied === chunk.length) this.#early.shift();
      else this.#early[0] = chunk.subarray(copied);
    }
    return bytes;
  }
}
