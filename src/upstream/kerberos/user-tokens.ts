import { LRUCache } from 'lru-cache';
import type { Token } from '../../identity/tokens/token.js';
import { formatAddress } from '../../runtime/address.js';
import type { Address } from '../../runtime/address.js';
import type { Clock } from '../../runtime/clock.js';
import { LoginRefused } from '../errors.js';

type Fetch = (server: Address, user: string) => Promise<Token>;

/** A token lasts a day by default. Hive 2.3 will not renew one for a full principal, so it is replaced. */
const REPLACE_AFTER_MS = 3_600_000;
const RETRY_MS = 60_000;
const MAX_BYTES = 16 << 20;
const BYTES_PER_TOKEN = 500;

/**
 * The tokens with which the proxy acts as its clients. By default a token works only at the metastore
 * that issued it, so there is one for each server and user.
 */
export class UserTokens {
  readonly #clock: Clock;
  readonly #fetch: Fetch;
  readonly #held = new LRUCache<string, { readonly token: Token; replaceAt: number }>({
    maxSize: MAX_BYTES,
    sizeCalculation: (_, key) => BYTES_PER_TOKEN + 3 * key.length,
  });
  /** By user: until when the last token that any server issued stands for that server's consent. */
  readonly #consents = new LRUCache<string, number>({
    maxSize: MAX_BYTES,
    sizeCalculation: (_, user) => BYTES_PER_TOKEN + user.length,
  });
  readonly #fetching = new Map<string, Promise<Token>>();

  constructor(clock: Clock, fetch: Fetch) {
    this.#clock = clock;
    this.#fetch = fetch;
  }

  /**
   * Rejects unless a metastore has let the proxy act as the user within the hour, or does so now. A
   * user who was let in before stays in while no metastore can be asked.
   */
  async requireConsent(
    user: string,
    onAny: (fetch: (server: Address) => Promise<Token>) => Promise<Token>,
  ): Promise<void> {
    const [until, now] = [this.#consents.get(user), this.#clock.now()];
    if (until !== undefined && now < until) return;
    try {
      await onAny((server) => this.#fetchOnce(server, user));
    } catch (error) {
      if (!this.#consents.has(user)) throw error;
      this.#consents.set(user, this.#clock.now() + RETRY_MS);
    }
  }

  /** An old token is replaced in the background. It serves meanwhile, also while the KDC is down. */
  #current(server: Address, user: string): Token | undefined {
    const entry = this.#held.get(keyOf(server, user));
    const now = this.#clock.now();
    if (entry && now >= entry.replaceAt) {
      entry.replaceAt = now + RETRY_MS;
      this.#fetchOnce(server, user).catch(() => {});
    }
    return entry?.token;
  }

  async of(server: Address, user: string): Promise<Token> {
    return this.#current(server, user) ?? this.#fetchOnce(server, user);
  }

  /** Many connections may be refused with the same token, and one new token does for all. */
  async replace(server: Address, user: string, refused: Token): Promise<Token> {
    const token = this.#current(server, user);
    return token && token !== refused ? token : this.#fetchOnce(server, user);
  }

  #fetchOnce(server: Address, user: string): Promise<Token> {
    const key = keyOf(server, user);
    const fetching =
      this.#fetching.get(key) ??
      this.#fetchAndKeep(server, user, key).finally(() => this.#fetching.delete(key));
    this.#fetching.set(key, fetching);
    return fetching;
  }

  async #fetchAndKeep(server: Address, user: string, key: string): Promise<Token> {
    try {
      const token = await this.#fetch(server, user);
      const replaceAt = this.#clock.now() + REPLACE_AFTER_MS;
      this.#held.set(key, { token, replaceAt });
      this.#consents.set(user, replaceAt);
      return token;
    } catch (error) {
      if (error instanceof LoginRefused) {
        this.#held.delete(key);
        this.#consents.delete(user);
      }
      throw error;
    }
  }
}

function keyOf(server: Address, user: string): string {
  return `${formatAddress(server)} ${user}`;
}
