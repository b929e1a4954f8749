import { LRUCache } from 'lru-cache';
import { AuthenticationError, CannotVerify } from '../../identity/authentication-error.js';
import type { Clock } from '../../runtime/clock.js';
import type { Secret } from '../../transport/sasl/digest-md5.js';
import { LoginRefused, UpstreamError } from '../errors.js';
import type { Servers } from '../servers.js';
import type { Logins } from './logins.js';

/** For how long after a check began its token is believed. */
const BELIEVED_MS = 60_000;
/** A token that is in use is checked again in the background, so that no handshake waits. */
const RECHECK_AFTER_MS = 30_000;
const MAX_BYTES = 16 << 20;
const BYTES_PER_TOKEN = 200;

/**
 * A hit never reaches the metastore, so a client that the metastore would turn away must be turned away
 * at its handshake. A user is let in while the metastore issues the proxy tokens in their name. A client's token must
 * also have got through a handshake with a metastore in the last minute.
 */
export class Admission {
  readonly #servers: Servers;
  readonly #logins: Logins;
  readonly #clock: Clock;
  readonly #checked = new LRUCache<string, { readonly at: number; isRechecked: boolean }>({
    maxSize: MAX_BYTES,
    sizeCalculation: (_, key) => BYTES_PER_TOKEN + key.length,
  });
  readonly #checking = new Map<string, Promise<void>>();

  constructor(servers: Servers, logins: Logins, clock: Clock) {
    this.#servers = servers;
    this.#logins = logins;
    this.#clock = clock;
  }

  /** Rejects with an `AuthenticationError`. */
  async admit(user: string, token: Secret | undefined): Promise<void> {
    const { tokens } = this.#logins;
    try {
      if (token && !this.#isBelieved(token)) await this.#checkOnce(token);
      await tokens.requireConsent(user, (fetch) => this.#servers.onAny(fetch));
    } catch (error) {
      if (error instanceof LoginRefused) throw new AuthenticationError(error.message);
      throw error instanceof UpstreamError ? new CannotVerify(error.message) : error;
    }
  }

  /** The token has been cancelled. */
  forget({ identifier }: Secret): void {
    this.#checked.delete(identifier.toString('latin1'));
  }

  #isBelieved(token: Secret): boolean {
    const check = this.#checked.get(token.identifier.toString('latin1'));
    if (!check) return false;
    const age = this.#clock.now() - check.at;
    if (age >= RECHECK_AFTER_MS && !check.isRechecked) {
      check.isRechecked = true;
      this.#checkOnce(token).catch(() => {});
    }
    return age < BELIEVED_MS;
  }

  #checkOnce(token: Secret): Promise<void> {
    const key = token.identifier.toString('latin1');
    const checking =
      this.#checking.get(key) ?? this.#check(token, key).finally(() => this.#checking.delete(key));
    this.#checking.set(key, checking);
    return checking;
  }

  async #check(token: Secret, key: string): Promise<void> {
    const at = this.#clock.now();
    try {
      (await this.#servers.onAny((server) => this.#logins.openWithToken(server, token))).close();
      this.#checked.set(key, { at, isRechecked: false });
    } catch (error) {
      if (!(error instanceof UpstreamError)) throw error;
      if (!(error instanceof LoginRefused))
        throw new CannotVerify(`the token cannot be checked: ${error.message}`);
      this.#checked.delete(key);
      throw new AuthenticationError(`the token is cancelled or expired: ${error.message}`);
    }
  }
}
