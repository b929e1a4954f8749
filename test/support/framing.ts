import type net from 'node:net';
import { FrameReader } from '../../src/transport/sasl/frame-reader.js';
import type { SaslSession } from '../../src/transport/sasl/security-layer.js';

/** As Java does it: one frame for a whole message, whatever size was agreed. */
export function frameOf(bytes: Buffer, session: Pick<SaslSession, 'layer'> | undefined) {
  if (!session) return bytes;
  const frame = session.layer?.wrap(bytes) ?? bytes;
  const length = Buffer.alloc(4);
  length.writeUInt32BE(frame.length);
  return Buffer.concat([length, frame]);
}

/** Hands on what arrives, out of its frames if there is a session. An error closes the socket. */
export function readFrom(
  socket: net.Socket,
  session: Pick<SaslSession, 'layer'> | undefined,
  onPlain: (bytes: Buffer) => void,
) {
  const onUnwrapped = (error: unknown) => void (error && socket.destroy());
  const frames =
    session && new FrameReader(session.layer, 2 ** 31, { onPlain, onUnwrapped, onOverhead() {} });
  socket.on('data', (chunk: Buffer) => {
    try {
      if (frames) frames.push(chunk);
      else onPlain(chunk);
    } catch {
      socket.destroy();
    }
  });
}
