import { Pacer } from '../runtime/pacer.js';

/* A message or a frame is kept as the parts in which it arrives, and joined once it is whole. */

/** The bytes joined between yields. It is small, because each fresh page of memory costs a page fault. */
const JOIN_STRIDE_BYTES = 512 << 10;
/** A sender that drips bytes must not cost an object for each one. */
const SMALL_PART_BYTES = 512;

export function addPart(parts: Buffer[], part: Buffer): void {
  const last = parts.length - 1;
  if (last >= 0 && parts[last].length + part.length < SMALL_PART_BYTES)
    parts[last] = Buffer.concat([parts[last], part]);
  else parts.push(part);
}

/** Empties `parts` as it goes, so that their memory can be freed. */
export async function joinInTurns(parts: Buffer[], size: number): Promise<Buffer> {
  const whole = Buffer.allocUnsafeSlow(size);
  const pacer = new Pacer(JOIN_STRIDE_BYTES);
  let end = size;
  for (let part = parts.pop(); part; part = parts.pop()) {
    end -= part.length;
    whole.set(part, end);
    if (pacer.due(part.length)) await pacer.pause();
  }
  return whole;
}
