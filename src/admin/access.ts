import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { isLoopback } from '../config/addresses.js';
import { HttpError } from './http-error.js';

export interface Caller {
  readonly ip: string;
  readonly headers: IncomingHttpHeaders;
}

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

/**
 * Returns why the caller may not use a guarded route, or undefined if it may. With `admin.token` set,
 * the caller must send it. Without one, only local callers are let in.
 */
export function refusalOf(
  { ip, headers }: Caller,
  token: string | undefined,
): HttpError | undefined {
  if (token !== undefined) {
    const [, given = ''] = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '') ?? [];
    if (timingSafeEqual(digest(given), digest(token))) return undefined;
    return new HttpError(
      401,
      given ? 'the token is wrong' : 'this route needs the header "Authorization: Bearer TOKEN"',
    );
  }

  const refuse = (who: string): HttpError =>
    new HttpError(403, `without admin.token, this route does not answer ${who}`);
  if (!isLoopback(ip)) return refuse('callers from other hosts');
  // A hostile web page can make a local browser call loopback. Such a request carries the page's own
  // origin or host name, so both are checked.
  const { host = '', origin } = headers;
  const name = host
    .replace(/:\d+$/, '')
    .replace(/^\[(.*)]$/, '$1')
    .toLowerCase();
  if (name !== 'localhost' && !isLoopback(name))
    return refuse('under a host name other than localhost');
  const foreign =
    origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`;
  return foreign ? refuse('pages of another origin') : undefined;
}
