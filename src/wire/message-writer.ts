import { Buffer } from 'node:buffer';
import type { Writable } from 'node:stream';
import { Pacer } from '../runtime/pacer.js';
import { putInt32, STRICT_VERSION } from './protocol.js';
import type { Message } from './protocol.js';

/** Up to here, one copy is cheaper than a gathered write. */
const COPY_UP_TO_BYTES = 16 << 10;
/** TLS encrypts a whole write at once, so a very large body goes out in slices. */
const SLICE_BYTES = 2 << 20;

/** The head of a message, followed by `spare` unwritten bytes. */
function encodeHead({ name, type, seqId, body }: Message, framed: boolean, spare: number): Buffer {
  const size = 12 + name.length;
  let at = framed ? 4 : 0;
  const head = Buffer.allocUnsafe(at + size + spare);
  if (framed) putInt32(head, 0, size + body.length);
  at = putInt32(head, at, (STRICT_VERSION << 16) | type);
  at = putInt32(head, at, name.length);
  for (let index = 0; index < name.length; index++) head[at++] = name.charCodeAt(index);
  putInt32(head, at, seqId);
  return head;
}

export function encodeMessage(message: Message, framed = false): Buffer {
  const bytes = encodeHead(message, framed, message.body.length);
  bytes.set(message.body, bytes.length - message.body.length);
  return bytes;
}

/**
 * Returns a promise if the message goes out in slices. Write nothing else until it settles.
 * `onProgress` is called after each slice.
 */
export function writeMessage(
  stream: Writable,
  message: Message,
  framed: boolean,
  onProgress?: () => void,
): Promise<void> | undefined {
  const { body } = message;
  if (body.length <= COPY_UP_TO_BYTES) {
    stream.write(encodeMessage(message, framed));
    return undefined;
  }
  const sliced = body.length > SLICE_BYTES;
  stream.cork();
  stream.write(encodeHead(message, framed, 0));
  if (!sliced) stream.write(body);
  stream.uncork();
  return sliced ? writeSlices(stream, body, onProgress) : undefined;
}

async function writeSlices(stream: Writable, body: Buffer, onProgress?: () => void): Promise<void> {
  const pacer = new Pacer(SLICE_BYTES);
  for (let at = 0; at < body.length && stream.writable; at += SLICE_BYTES) {
    await new Promise((written) => stream.write(body.subarray(at, at + SLICE_BYTES), written));
    onProgress?.();
    await pacer.pause();
  }
}
