import { Pacer } from '../runtime/pacer.js';
import { FIXED_SIZE, int32At, Type, WireError } from './protocol.js';
import { MAX_DEPTH } from './scanner.js';

/*
 * Finds where an encoded value ends. Thrift gives no lengths for structs and lists, so that means
 * walking all of the value, and walking a call of 100 MB would hold up every other client. So a
 * large call is measured once, in turns, and the ends of its large values are kept for later.
 */

/** Walking this many bytes takes well under a millisecond. */
export const LARGE_VALUE_BYTES = 64 << 10;

/** For each measured buffer: where each of its large values ends, by where it starts. */
const measured = new WeakMap<Buffer, Map<number, number>>();

export function endOf(bytes: Buffer, at: number, type: number): number {
  const known = bytes.length > LARGE_VALUE_BYTES ? measured.get(bytes)?.get(at) : undefined;
  return known ?? walk(bytes, at, type, 1, bytes.length);
}

/** Afterwards, `endOf` is quick for every value in the struct. The scanner must have passed it. */
export async function measure(struct: Buffer): Promise<void> {
  const ends = new Map<number, number>();
  const pacer = new Pacer(4 * LARGE_VALUE_BYTES);
  const measureLarge = async (start: number, type: number): Promise<number> => {
    const isStruct = type === Type.STRUCT;
    const types = isStruct ? [] : [...struct.subarray(start, start + (type === Type.MAP ? 2 : 1))];
    let at = isStruct ? start : start + types.length + 4;
    const count = isStruct ? Infinity : int32At(struct, at - 4) * types.length;
    for (let index = 0; index < count; index++) {
      const inner = isStruct ? struct[at] : types[index % types.length];
      if (inner === Type.STOP) break;
      const from = isStruct ? at + 3 : at;
      at = walk(struct, from, inner, 1, from + LARGE_VALUE_BYTES);
      // The 8 stands for the fixed cost of a value, so that a long run of tiny ones also yields in
      // time.
      if (pacer.due(Math.min(at - from, LARGE_VALUE_BYTES) + 8)) await pacer.pause();
      if (at - from > LARGE_VALUE_BYTES && inner !== Type.STRING)
        at = await measureLarge(from, inner);
    }
    ends.set(start, isStruct ? ++at : at);
    return at;
  };
  await measureLarge(0, Type.STRUCT);
  measured.set(struct, ends);
}

/** Gives up once it has passed `limit`, and then returns some place beyond that. */
function walk(bytes: Buffer, at: number, type: number, depth: number, limit: number): number {
  if (FIXED_SIZE[type] > 0) return at + FIXED_SIZE[type];
  if (at >= bytes.length || depth > MAX_DEPTH) throw damaged();
  switch (type) {
    case Type.STRING:
      return at + 4 + (int32At(bytes, at) >>> 0);
    case Type.STRUCT:
      for (let inner = bytes[at]; inner !== Type.STOP && at <= limit; inner = bytes[at]) {
        at = walk(bytes, at + 3, inner, depth + 1, limit);
      }
      return at + 1;
    case Type.MAP:
    case Type.SET:
    case Type.LIST: {
      const keyType = bytes[at++];
      const valueType = type === Type.MAP ? bytes[at++] : undefined;
      let count = int32At(bytes, at);
      for (at += 4; count > 0 && at <= limit; count--) {
        at = walk(bytes, at, keyType, depth + 1, limit);
        if (valueType !== undefined && at <= limit)
          at = walk(bytes, at, valueType, depth + 1, limit);
      }
      return at;
    }
    default:
      throw damaged();
  }
}

function damaged(): WireError {
  return new WireError('malformed', 'a struct is cut short or damaged');
}
