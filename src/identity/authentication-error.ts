/** A peer has not proved who it is. The message may be shown to that peer, so it holds no secret. */
export class AuthenticationError extends Error {
  readonly code = 'AUTHENTICATION';
}

/** The peer may well be who it says, but the metastore cannot be asked. */
export class CannotVerify extends AuthenticationError {}
