import { FIXED_SIZE, int32At, Type, WireError } from './protocol.js';
import { MAX_DEPTH } from './scanner.js';

/** Field ids with dots between; `[]` steps into each element of a list. `''` is the struct itself. */
export type FieldPath = string;

export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface Value extends Span {
  readonly type: number;
}

interface Field extends Value {
  readonly id: number;
}

export const EACH = -1;
const parsedPaths = new Map<FieldPath, number[]>();

export function stepsOf(path: FieldPath): readonly number[] {
  let steps = parsedPaths.get(path);
  if (!steps) {
    steps = (path.match(/\d+|\[]/g) ?? []).map((step) => (step === '[]' ? EACH : Number(step)));
    parsedPaths.set(path, steps);
  }
  return steps;
}

/** Where the value that starts at `at` ends. */
function skip(bytes: Buffer, at: number, type: number, depth: number): number {
  if (FIXED_SIZE[type] > 0) return at + FIXED_SIZE[type];
  if (at >= bytes.length || depth > MAX_DEPTH) throw damaged();
  switch (type) {
    case Type.STRING:
      return at + 4 + (int32At(bytes, at) >>> 0);
    case Type.STRUCT:
      for (let inner = bytes[at]; inner !== Type.STOP; inner = bytes[at]) {
        at = skip(bytes, at + 3, inner, depth + 1);
      }
      return at + 1;
    case Type.MAP:
    case Type.SET:
    case Type.LIST: {
      const keyType = bytes[at++];
      const valueType = type === Type.MAP ? bytes[at++] : undefined;
      let count = int32At(bytes, at);
      for (at += 4; count > 0 && at <= bytes.length; count--) {
        at = skip(bytes, at, keyType, depth + 1);
        if (valueType !== undefined) at = skip(bytes, at, valueType, depth + 1);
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

/**
 * Reads the fields of an encoded struct in place. As in Thrift's own decoders, a field of another
 * type than the expected one counts as absent, and of a repeated field the last one counts.
 */
export class Struct implements Span {
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
  readonly fields: readonly Field[];

  constructor(bytes: Buffer, start = 0) {
    const fields: Field[] = [];
    let at = start;
    for (let type = bytes[at]; type !== Type.STOP; type = bytes[at]) {
      const end = skip(bytes, at + 3, type, 1);
      fields.push({ id: (bytes[at + 1] << 8) | bytes[at + 2], type, start: at + 3, end });
      at = end;
    }
    this.bytes = bytes;
    this.start = start;
    this.end = at + 1;
    this.fields = fields;
  }

  field(id: number | undefined, type?: number): Value | undefined {
    for (let index = this.fields.length - 1; index >= 0; index--) {
      const field = this.fields[index];
      if (field.id === id && (type === undefined || field.type === type)) return field;
    }
    return undefined;
  }

  text(id: number | undefined): string | undefined {
    const field = this.field(id, Type.STRING);
    return field && textOf(this.bytes, field);
  }

  int32(id: number): number | undefined {
    const field = this.field(id, Type.I32);
    return field && int32At(this.bytes, field.start);
  }

  /** Exact up to 2^53, which ids of locks and transactions do not reach. */
  int64(id: number): number | undefined {
    const field = this.field(id, Type.I64);
    return field && Number(this.bytes.readBigInt64BE(field.start));
  }

  struct(id: number): Struct | undefined {
    const field = this.field(id, Type.STRUCT);
    return field && new Struct(this.bytes, field.start);
  }

  /** A `map<string, string>` field; empty if absent. */
  textMap(id: number): Map<string, string> {
    const texts = new Map<string, string>();
    for (const [key, value] of entriesOf(this.bytes, this.field(id, Type.MAP))) {
      if (key.type !== Type.STRING || value.type !== Type.STRING) break;
      texts.set(textOf(this.bytes, key), textOf(this.bytes, value));
    }
    return texts;
  }

  /** Every value that the path leads to. */
  select(path: FieldPath): Value[] {
    let values: Value[] = [{ type: Type.STRUCT, start: this.start, end: this.end }];
    for (const step of stepsOf(path)) {
      const next: Value[] = [];
      for (const value of values) {
        if (step === EACH) {
          for (const element of elementsOf(this.bytes, value)) next.push(element);
        } else if (value.type === Type.STRUCT) {
          const field = this.#structAt(value.start).field(step);
          if (field) next.push(field);
        }
      }
      values = next;
    }
    return values;
  }

  structs(path: FieldPath): Struct[] {
    if (path === '') return [this];
    const values = this.select(path).filter(({ type }) => type === Type.STRUCT);
    return values.map(({ start }) => new Struct(this.bytes, start));
  }

  texts(path: FieldPath): string[] {
    const values = this.select(path).filter(({ type }) => type === Type.STRING);
    return values.map((value) => textOf(this.bytes, value));
  }

  int64s(path: FieldPath): number[] {
    const values = this.select(path).filter(({ type }) => type === Type.I64);
    return values.map(({ start }) => Number(this.bytes.readBigInt64BE(start)));
  }

  #structAt(start: number): Struct {
    return start === this.start ? this : new Struct(this.bytes, start);
  }
}

export function textOf(bytes: Buffer, value: Span): string {
  return bytes.toString('utf8', value.start + 4, value.end);
}

/** The elements of a list; none for any other value. */
export function elementsOf(bytes: Buffer, list: Value | undefined): Value[] {
  if (list?.type !== Type.LIST) return [];
  const type = bytes[list.start];
  const elements: Value[] = [];
  for (let start = list.start + 5; start < list.end;) {
    const end = skip(bytes, start, type, 1);
    elements.push({ type, start, end });
    start = end;
  }
  return elements;
}

/** The keys and values of a map; none for any other value. */
export function entriesOf(bytes: Buffer, map: Value | undefined): [Value, Value][] {
  if (map?.type !== Type.MAP) return [];
  const [keyType, valueType] = [bytes[map.start], bytes[map.start + 1]];
  const entries: [Value, Value][] = [];
  for (let start = map.start + 6; start < map.end;) {
    const middle = skip(bytes, start, keyType, 1);
    const end = skip(bytes, middle, valueType, 1);
    entries.push([
      { type: keyType, start, end: middle },
      { type: valueType, start: middle, end },
    ]);
    start = end;
  }
  return entries;
}
