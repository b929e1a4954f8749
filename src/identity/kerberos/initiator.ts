import { randomUUID } from 'node:crypto';
import type { Clock } from '../../runtime/clock.js';
import { AuthenticationError } from '../authentication-error.js';
import { LibraryContext } from './context.js';
import { explained } from './explanations.js';
import { bytesOf, KERBEROS_ONLY, keytabName, noBytes, storeOf, USAGE } from './library.js';
import type { Handle, Library, Out } from './library.js';
import type { OfferedTicket } from './types.js';

export interface InitiatorOptions {
  readonly clock: Clock;
  /** How long a ticket is awaited. */
  readonly timeout: number;
  readonly principal: string;
  readonly clientKeytab: string;
}

/** The ticket for one service, in a cache of its own in the library's memory. */
interface Held {
  readonly cache: string;
  readonly endsAt: number;
  renewAt: number;
}

/** Mutual authentication, replay and order checks, encryption and integrity. */
const CONTEXT_FLAGS = 2 | 4 | 8 | 16 | 32;

/** Runs one piece of work at a time. */
class Lane {
  #last: Promise<unknown> = Promise.resolve();

  run<Value>(work: () => Value | Promise<Value>): Promise<Value> {
    const result = this.#last.then(work);
    this.#last = result.catch(() => {});
    return result;
  }
}

/**
 * Keeps the proxy's tickets. From halfway through a ticket's life, a new one is fetched in the
 * background, and the old one serves until that has succeeded. So a slow KDC holds nothing up until a
 * ticket has really ended.
 *
 * A call that waits for the KDC holds one of Node's four worker threads, which also look up host
 * names and write files. So only one runs at a time, and held tickets do not queue behind it.
 */
export class Initiator {
  readonly #library: Library;
  readonly #options: InitiatorOptions;
  readonly #held = new Map<string, Held>();
  readonly #renewing = new Map<string, Promise<Held>>();
  readonly #withKdc = new Lane();
  readonly #withoutKdc = new Lane();

  constructor(library: Library, options: InitiatorOptions) {
    this.#library = library;
    this.#options = options;
  }

  async initiate(service: string): Promise<OfferedTicket> {
    const { clock, principal } = this.#options;
    const held = this.#held.get(service);
    try {
      if (!held || clock.now() >= held.endsAt) await this.#inTime(this.#renewOnce(service));
      else if (clock.now() >= held.renewAt) this.#renewOnce(service).catch(() => {});
      return await this.#withoutKdc.run(() =>
        this.#offer(service, { ccache: this.#held.get(service)?.cache ?? '' }),
      );
    } catch (error) {
      this.distrust(service);
      throw explained(`${principal} got no ticket for ${service}`, error);
    }
  }

  distrust(service: string): void {
    const held = this.#held.get(service);
    if (held) held.renewAt = -Infinity;
  }

  #inTime(renewal: Promise<Held>): Promise<Held> {
    const { clock, timeout } = this.#options;
    return new Promise((resolve, reject) => {
      const cancel = clock.after(timeout, () => {
        reject(new AuthenticationError(`the KDC did not answer within ${timeout} ms`));
      });
      renewal.finally(cancel).then(resolve, reject);
    });
  }

  #renewOnce(service: string): Promise<Held> {
    const renewing =
      this.#renewing.get(service) ??
      this.#withKdc.run(() => this.#renew(service)).finally(() => this.#renewing.delete(service));
    this.#renewing.set(service, renewing);
    return renewing;
  }

  async #renew(service: string): Promise<Held> {
    const { clock, clientKeytab } = this.#options;
    const cache = `MEMORY:${randomUUID()}`;
    let spent: string | undefined = cache;
    try {
      const store = { ccache: cache, client_keytab: keytabName(clientKeytab) };
      const { context, seconds } = await this.#offer(service, store);
      context.close();
      // The library counts in whole seconds.
      const [now, life] = [clock.now(), (seconds - 1) * 1000];
      const held = { cache, renewAt: now + life / 2, endsAt: now + life * 0.95 };
      spent = this.#held.get(service)?.cache;
      this.#held.set(service, held);
      return held;
    } finally {
      // An offer from the old cache may still be under way.
      await this.#withoutKdc.run(() => spent && this.#library.destroyCache(spent));
    }
  }

  /** With a keytab in the store, the library asks the KDC for what the cache lacks. */
  async #offer(
    service: string,
    store: Record<string, string>,
  ): Promise<OfferedTicket & { seconds: number }> {
    const library = this.#library;
    const [credential, handle]: Out<Handle>[] = [[null], [null]];
    const context = new LibraryContext(library, handle);
    const owner = [library.nameOf(this.#options.principal), 0, KERBEROS_ONLY, USAGE.initiate];
    const target = [
      handle,
      library.nameOf(service),
      KERBEROS_ONLY.elements,
      CONTEXT_FLAGS,
      0,
      null,
    ];
    const [ticket, life] = [noBytes(), [0]];
    try {
      await library.callAside('acquire', ...owner, storeOf(store), credential, null, null);
      await library.callAside('initiate', credential[0], ...target, null, null, ticket, null, life);
    } catch (error) {
      context.close();
      throw error;
    } finally {
      library.release('releaseCredential', credential);
    }
    const confirm = (proof: Buffer): void => {
      try {
        library.call('initiate', null, ...target, bytesOf(proof), null, noBytes(), null, null);
      } catch (error) {
        throw explained(`the server has not proved that it is ${service}`, error);
      }
    };
    return { context, ticket: library.take(ticket), confirm, seconds: life[0] };
  }
}
