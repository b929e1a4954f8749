import { FIXED_SIZE, int32At, LEAST_SIZE, Type, WireError } from './protocol.js';

export const MAX_DEPTH = 64;

/** Hive's largest struct has some 30. Each field of a call that is opened costs an object. */
const MAX_FIELDS = 1000;

const IN_STRUCT = -1;

/**
 * Finds the end of a struct that arrives in chunks. It keeps its place in a stack, so each byte
 * is looked at once, and it allocates nothing for a declared length.
 */
export class StructScanner {
  /** For each open container, the values still to come; a map counts keys and values. */
  readonly #remaining: number[] = [];
  /**
   * The key type in the low byte and the value type in the next. A list has its type in both. For a
   * struct, the number of its fields so far.
   */
  readonly #types: number[] = [];
  #depth = 0;
  /** Bytes of a string or number that lie beyond the last chunk. */
  #overhang = 0;
  #room = 0;
  #limit = 0;

  get done(): boolean {
    return this.#depth === 0 && this.#overhang === 0;
  }

  begin(maxBytes: number): void {
    this.#remaining[0] = IN_STRUCT;
    this.#types[0] = 0;
    this.#depth = 1;
    this.#overhang = 0;
    this.#room = this.#limit = maxBytes;
  }

  /**
   * Returns how far it got. If that is short of the chunk's end and the struct is not done, the
   * few bytes left are a split header: they must lead the next chunk.
   */
  scan(chunk: Buffer, start: number): number {
    const remaining = this.#remaining;
    const types = this.#types;
    const end = chunk.length;
    const ceiling = start + this.#room;
    let depth = this.#depth;
    let position = start + this.#overhang;

    while (depth > 0 && position <= end) {
      const left = remaining[depth - 1];
      if (left === 0) {
        depth--;
        continue;
      }
      if (position === end) break;

      let type: number;
      let at = position;
      if (left === IN_STRUCT) {
        type = chunk[at];
        if (type === Type.STOP) {
          position++;
          depth--;
          continue;
        }
        at += 3;
      } else {
        type = left % 2 === 0 ? types[depth - 1] & 0xff : types[depth - 1] >> 8;
      }

      const least = leastSize(type);
      if (at + least > end) break;
      if (left !== IN_STRUCT) remaining[depth - 1] = left - 1;
      else if (++types[depth - 1] > MAX_FIELDS) throw tooManyFields();
      position = at + least;

      if (type === Type.STRING) {
        position += countAt(chunk, at);
      } else if (FIXED_SIZE[type] === 0) {
        if (depth === MAX_DEPTH) {
          throw new WireError('too_deep', `values are nested more than ${MAX_DEPTH} deep`);
        }
        if (type === Type.STRUCT) {
          position = at;
          remaining[depth] = IN_STRUCT;
          types[depth] = 0;
        } else {
          const isMap = type === Type.MAP;
          const keyType = chunk[at];
          const valueType = isMap ? chunk[at + 1] : keyType;
          const count = countAt(chunk, position - 4);
          if (count === 0) continue;
          const leastEach = leastSize(keyType) + (isMap ? leastSize(valueType) : 0);
          if (position + count * leastEach > ceiling) throw this.#tooLarge();
          remaining[depth] = isMap ? count * 2 : count;
          types[depth] = keyType | (valueType << 8);
        }
        depth++;
      }
      if (position > ceiling) break;
    }
    if (position > ceiling) throw this.#tooLarge();

    const reached = Math.min(position, end);
    this.#depth = depth;
    this.#overhang = position - reached;
    this.#room -= reached - start;
    return reached;
  }

  #tooLarge(): WireError {
    return new WireError('too_large', `the message does not fit in ${this.#limit} bytes`);
  }
}

function tooManyFields(): WireError {
  return new WireError('too_large', `a struct has more than ${MAX_FIELDS} fields`);
}

function leastSize(type: number): number {
  const size = LEAST_SIZE[type];
  if (size === 0) throw new WireError('malformed', `${type} is not a Thrift type`);
  return size;
}

function countAt(chunk: Buffer, at: number): number {
  const count = int32At(chunk, at);
  if (count < 0) throw new WireError('malformed', `a length is negative (${count})`);
  return count;
}
