import type { Response } from '../transport/response.js';
import type { Call } from '../wire/protocol.js';
import { UpstreamError } from './errors.js';
import { retryableError } from './own-calls.js';
import { isRepeatable } from './upstream.js';
import type { CallKind } from './upstream.js';

/* What a client is told when the metastore gave no answer. */

/** The response to a call that was attempted. Any error but an `UpstreamError` is a bug, and is thrown on. */
export function failedCall({ name }: Call, kind: CallKind, error: unknown): Response {
  if (!(error instanceof UpstreamError)) throw error;
  if (error.possiblySent && !isRepeatable(kind)) {
    // Any reply would claim to know what happened, so the proxy acts as a dying metastore would.
    const cause = `the outcome of ${name} is unknown: ${error.message}`;
    return { outcome: 'error', close: { reason: 'unknown_outcome', cause } };
  }
  if (error.possiblySent && error.code === 'lost') {
    const cause = `${name} got no reply: ${error.message}`;
    return { outcome: 'error', close: { reason: 'metastore_hung_up', cause } };
  }
  return unavailable(error.message);
}

/** Never a declared exception: a client could take one for "not found". */
export function unavailable(cause: string): Response {
  return { outcome: 'error', reply: retryableError(`hms-cache: ${cause}`) };
}
