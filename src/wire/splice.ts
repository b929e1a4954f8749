import { Type } from './protocol.js';
import { EACH, stepsOf } from './struct.js';
import type { FieldPath, Span } from './struct.js';

export const STOP = Buffer.of(Type.STOP);

export function fieldHead(type: number, id: number): Buffer {
  return Buffer.of(type, id >> 8, id & 0xff);
}

/** The head of a list (one type) or of a map (two). */
export function containerHead(types: readonly number[], count: number): Buffer {
  const head = Buffer.allocUnsafe(types.length + 4);
  head.set(types);
  head.writeInt32BE(count, types.length);
  return head;
}

export function encodeText(text: string): Buffer {
  const bytes = Buffer.allocUnsafe(4 + Buffer.byteLength(text));
  bytes.writeInt32BE(bytes.write(text, 4), 0);
  return bytes;
}

export function encodeTextList(texts: readonly string[]): Buffer {
  return Buffer.concat([containerHead([Type.STRING], texts.length), ...texts.map(encodeText)]);
}

/** A struct with one field. */
export function wrap(id: number, type: number, value: Buffer): Buffer {
  return Buffer.concat([fieldHead(type, id), value, STOP]);
}

/** What goes before and after a value that is all there is at the path. A closing `[]` is ignored. */
export function envelopeOf(path: FieldPath, type: number): { opening: Buffer; closing: Buffer } {
  const ids = stepsOf(path).filter((step) => step !== EACH);
  const heads = ids.map((id, depth) =>
    fieldHead(depth === ids.length - 1 ? type : Type.STRUCT, id),
  );
  return { opening: Buffer.concat(heads), closing: Buffer.alloc(ids.length, Type.STOP) };
}

/** Replaces spans that do not overlap. Unframed binary has no outer lengths to mend. */
export function splice(bytes: Buffer, edits: readonly (readonly [Span, Buffer])[]): Buffer {
  const parts: Buffer[] = [];
  let at = 0;
  for (const [span, replacement] of edits.toSorted(([a], [b]) => a.start - b.start)) {
    parts.push(bytes.subarray(at, span.start), replacement);
    at = span.end;
  }
  return Buffer.concat([...parts, bytes.subarray(at)]);
}
