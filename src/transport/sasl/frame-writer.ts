import type { Writable } from 'node:stream';
import type { Outlet } from '../../wire/message-writer.js';
import { FRAME_BYTES } from './security-layer.js';
import type { SecurityLayer } from './security-layer.js';

/** Room for the signature and padding of any mechanism. */
const OVERHEAD_BYTES = 128;
/** A peer that names a tiny limit must not make the proxy wrap each byte by itself. */
const LEAST_PLAIN_BYTES = 1024;
/** Triple DES takes some 6 ms for this. */
const WRAPPED_SLICE_BYTES = 128 << 10;

/** Puts bytes into SASL's frames. */
export class FrameWriter implements Outlet {
  readonly sliceBytes: number | undefined;
  readonly #socket: Writable;
  readonly #layer: SecurityLayer | undefined;
  readonly #plainBytes: number;

  constructor(socket: Writable, layer: SecurityLayer | undefined) {
    this.#socket = socket;
    this.#layer = layer;
    this.sliceBytes = layer && WRAPPED_SLICE_BYTES;
    this.#plainBytes = layer
      ? Math.max(Math.min(layer.peerLimit, FRAME_BYTES) - OVERHEAD_BYTES, LEAST_PLAIN_BYTES)
      : Infinity;
  }

  get writable(): boolean {
    return this.#socket.writable;
  }

  write(bytes: Buffer, onWritten?: () => void): void {
    const socket = this.#socket;
    // The keys are freed when the socket closes.
    if (socket.destroyed || bytes.length === 0) return onWritten?.();
    socket.cork();
    for (let at = 0; at < bytes.length; at += this.#plainBytes) {
      const plain = bytes.subarray(at, at + this.#plainBytes);
      const frame = this.#layer ? this.#layer.wrap(plain) : plain;
      const length = Buffer.allocUnsafe(4);
      length.writeUInt32BE(frame.length);
      socket.write(length);
      socket.write(frame, at + plain.length === bytes.length ? onWritten : undefined);
    }
    socket.uncork();
  }

  cork(): void {
    this.#socket.cork();
  }

  uncork(): void {
    this.#socket.uncork();
  }
}
