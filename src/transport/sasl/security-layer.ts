/** Hadoop's words for what SASL does to the bytes after the handshake, weakest first. */
export const PROTECTIONS = ['authentication', 'integrity', 'privacy'] as const;
export type Protection = (typeof PROTECTIONS)[number];

/** Signs or encrypts each frame. */
export interface SecurityLayer {
  /** The largest frame that the peer has said it takes. */
  readonly peerLimit: number;
  wrap(plain: Buffer): Buffer;
  /** Throws if the frame was altered, repeated or is out of order. It may overwrite `frame`. */
  unwrap(frame: Buffer): Buffer;
  /** As `unwrap`, but others are served meanwhile. One call at a time. */
  unwrapInTurns(frame: Buffer): Promise<Buffer>;
  /** Frees keys that are held outside V8. */
  close?(): void;
}

/** What a handshake leaves. From then on, the socket carries frames. */
export interface SaslSession {
  readonly protection: Protection;
  /** Undefined with the protection `authentication`, under which frames are plain. */
  readonly layer: SecurityLayer | undefined;
}

/** The largest frame that the proxy asks peers to send. It takes larger ones, because Java sends them. */
export const FRAME_BYTES = 64 << 10;

export function tooWeak(offered: readonly Protection[]): string {
  return `the protection must be ${offered.join(' or ')}`;
}
