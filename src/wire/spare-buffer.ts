/*
 * Fresh memory for a joined reply costs a page fault for every 4 kB, which is more than joining
 * it. So the last such buffer is used again, if its reply has left the process.
 * docs/performance.md gives what this gains.
 */

const LEAST_BYTES = 32 << 10;
const MOST_BYTES = 1 << 20;

let spare: Buffer | undefined;
let lent: Buffer | undefined;

/** Returns a buffer that may be reused. It is only for a reply that is written once and not kept. */
export function borrowBuffer(size: number): Buffer {
  if (size < LEAST_BYTES || size > MOST_BYTES) return Buffer.allocUnsafe(size);
  lent = spare && spare.length >= size ? spare : Buffer.allocUnsafeSlow(size);
  spare = undefined;
  return lent;
}

/** Call it once nothing will read `body` again. Any body that was not borrowed is left alone. */
export function returnBuffer(body: Buffer): void {
  if (lent === undefined || body.buffer !== lent.buffer) return;
  spare = lent;
  lent = undefined;
}
