import type { Readable } from 'node:stream';

/** Type codes of Thrift's binary protocol. */
export const Type = {
  STOP: 0,
  BOOL: 2,
  BYTE: 3,
  DOUBLE: 4,
  I16: 6,
  I32: 8,
  I64: 10,
  STRING: 11,
  STRUCT: 12,
  MAP: 13,
  SET: 14,
  LIST: 15,
  UUID: 16,
} as const;

/** The first two bytes of a message. */
export const STRICT_VERSION = 0x8001;

export const MessageType = { CALL: 1, REPLY: 2, EXCEPTION: 3, ONEWAY: 4 } as const;

function byType(sizes: Partial<Record<keyof typeof Type, number>>): Uint8Array {
  const table = new Uint8Array(256);
  for (const [name, size] of Object.entries(sizes)) table[Type[name as keyof typeof Type]] = size;
  return table;
}

const FIXED = { BOOL: 1, BYTE: 1, I16: 2, I32: 4, DOUBLE: 8, I64: 8, UUID: 16 };

/** 0 for a type whose size varies. */
export const FIXED_SIZE = byType(FIXED);

/** The fewest bytes that a value takes; 0 for a type that does not exist. */
export const LEAST_SIZE = byType({ ...FIXED, STRUCT: 1, STRING: 4, LIST: 5, SET: 5, MAP: 6 });

export interface Message {
  /** One character per byte, so that any name survives the relay. */
  readonly name: string;
  readonly type: number;
  readonly seqId: number;
  /** The argument or result struct. With `rest`, only its opening bytes. */
  readonly body: Buffer;
  /** The remainder of a large reply that is never held whole. It must be read to its end, or destroyed. */
  readonly rest?: Readable;
  /** The length of `rest`, if it is known in advance. A framed client needs it. */
  readonly restBytes?: number;
}

/** What a call is answered with. The name and sequence id are the call's own. */
export type Reply = Pick<Message, 'type' | 'body' | 'rest' | 'restBytes'>;

export type Call = Pick<Message, 'name' | 'body'>;

export type WireFault =
  'malformed' | 'too_large' | 'too_deep' | 'http' | 'tls' | 'compact' | 'sasl' | 'altered';

export class WireError extends Error {
  readonly code: WireFault;

  constructor(code: WireFault, message: string) {
    super(message);
    this.code = code;
  }
}

/** Reads a big-endian integer without a bounds check, several times faster than `readInt32BE`. */
export function int32At(bytes: Buffer, at: number): number {
  return (bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3];
}

/** Writes a big-endian integer without a bounds check. Returns where it ends. */
export function putInt32(bytes: Buffer, at: number, value: number): number {
  bytes[at] = value >> 24;
  bytes[at + 1] = value >> 16;
  bytes[at + 2] = value >> 8;
  bytes[at + 3] = value;
  return at + 4;
}
