import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import type { Clock } from '../../runtime/clock.js';
import { causeOf } from '../../runtime/errors.js';
import { AuthenticationError } from '../authentication-error.js';
import { LibraryContext } from './context.js';
import { explained } from './explanations.js';
import { bytesOf, KERBEROS_ONLY, noBytes } from './library.js';
import type { Handle, Library, Out } from './library.js';
import type { AcceptedTicket, Kerberos, OfferedTicket } from './types.js';

export interface KerberosOptions {
  readonly clock: Clock;
  /** How long a ticket is awaited. */
  readonly timeout: number;
  readonly principal: string;
  readonly clientKeytab: string;
  /** The keys that clients' tickets are for. */
  readonly serviceKeytab: string;
}

const USAGE = { initiate: 1, accept: 2 } as const;
/** Mutual authentication, replay and order checks, encryption and integrity. */
const CONTEXT_FLAGS = 2 | 4 | 8 | 16 | 32;

function storeOf(values: Record<string, string>): object {
  const elements = Object.entries(values).map(([key, value]) => ({ key, value }));
  return { count: elements.length, elements };
}

function keytabName(path: string): string {
  return `FILE:${resolve(path)}`;
}

/**
 * Kerberos through the system's library. The library reads a keytab each time that it needs a key, so
 * keys can rotate. It keeps the proxy's tickets in memory, and replaces them halfway through their life.
 */
export class SystemKerberos implements Kerberos {
  readonly principal: string;
  readonly #library: Library;
  readonly #options: KerberosOptions;
  readonly #ticketCache = `MEMORY:${randomUUID()}`;
  readonly #names = new Map<string, Handle>();
  #acceptor: Handle = null;
  #lastInLine: Promise<unknown> = Promise.resolve();
  #ticketsAreSuspect = false;

  constructor(library: Library, options: KerberosOptions) {
    this.principal = options.principal;
    this.#library = library;
    this.#options = options;
  }

  /** Throws unless krb5.conf can be used. */
  requireSettings(): void {
    this.#library.destroyCache(this.#ticketCache);
  }

  /** Throws unless the client keytab has a key for the principal. The KDC is not asked. */
  requireOwnKey(): void {
    const name = this.#nameOf(this.principal);
    this.#library.release('releaseCredential', this.#openKeys(this.#options.clientKeytab, name));
  }

  /** The first principal in the keytab for clients' tickets. Throws if it has none. */
  firstService(): string {
    const name: Out<Handle> = [null];
    this.#library.call('inquire', this.#serviceKeys(), name, null, null, null);
    return this.#library.takeName(name).toString();
  }

  accept(ticket: Buffer): AcceptedTicket {
    const library = this.#library;
    const [handle, client]: Out<Handle>[] = [[null], [null]];
    const context = new LibraryContext(library, handle);
    const proof = noBytes();
    try {
      const inputs = [handle, this.#serviceKeys(), bytesOf(ticket), null];
      library.call('accept', ...inputs, client, null, proof, null, null, null);
      const principal = library.takeName(client);
      // Two names must not become one when they are decoded.
      if (!isUtf8(principal)) throw new AuthenticationError("the client's name is not UTF-8");
      return { context, principal: principal.toString(), proof: Buffer.from(library.view(proof)) };
    } catch (error) {
      context.close();
      throw explained('the ticket is refused', error);
    } finally {
      library.release('releaseName', client);
      library.call('releaseBytes', proof);
    }
  }

  /**
   * A call that waits for the KDC holds one of Node's four worker threads, which also look up host
   * names and write files. So only one runs at a time.
   */
  initiate(service: string): Promise<OfferedTicket> {
    const { clock, timeout } = this.#options;
    const failure = `${this.principal} got no ticket for ${service}`;
    return new Promise((grant, fail) => {
      let isAwaited = true;
      const cancel = clock.after(timeout, () => {
        isAwaited = false;
        fail(new AuthenticationError(`${failure}: the KDC did not answer within ${timeout} ms`));
      });
      this.#lastInLine = this.#lastInLine
        .then(async () => {
          if (!isAwaited) return;
          const offered = await this.#offerUnexpired(service);
          if (isAwaited) grant(offered);
          else offered.context.close();
        })
        .catch((error: unknown) => fail(explained(failure, error as Error)))
        .finally(cancel);
    });
  }

  forgetTickets(): void {
    this.#ticketsAreSuspect = true;
  }

  /** After a failed renewal the library waits 30 seconds for the next, even with expired tickets. */
  async #offerUnexpired(service: string): Promise<OfferedTicket> {
    try {
      return await this.#offer(service);
    } catch (error) {
      if (!/expired/i.test(causeOf(error))) throw error;
      this.forgetTickets();
      return this.#offer(service);
    }
  }

  async #offer(service: string): Promise<OfferedTicket> {
    const library = this.#library;
    if (this.#ticketsAreSuspect) library.destroyCache(this.#ticketCache);
    this.#ticketsAreSuspect = false;
    const [credential, handle]: Out<Handle>[] = [[null], [null]];
    const context = new LibraryContext(library, handle);
    const client_keytab = keytabName(this.#options.clientKeytab);
    const store = storeOf({ client_keytab, ccache: this.#ticketCache });
    const target = [handle, this.#nameOf(service), KERBEROS_ONLY.elements, CONTEXT_FLAGS, 0, null];
    const ticket = noBytes();
    try {
      // A credential that is kept would expire. Acquiring one is what renews the tickets.
      const owner = [this.#nameOf(this.principal), 0, KERBEROS_ONLY, USAGE.initiate];
      await library.callAside('acquire', ...owner, store, credential, null, null);
      await library.callAside('initiate', credential[0], ...target, null, null, ticket, null, null);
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
    return { context, ticket: library.take(ticket), confirm };
  }

  /** Without a name, any key in the keytab will do. */
  #serviceKeys(): Handle {
    return (this.#acceptor ??= this.#openKeys(this.#options.serviceKeytab, null)[0]);
  }

  #openKeys(keytab: string, name: Handle): Out<Handle> {
    const credential: Out<Handle> = [null];
    const store = storeOf({ keytab: keytabName(keytab) });
    const owner = [name, 0, KERBEROS_ONLY, USAGE.accept];
    this.#library.call('acquire', ...owner, store, credential, null, null);
    return credential;
  }

  /** All of these come from the settings, so they are few, and are kept for good. */
  #nameOf(principal: string): Handle {
    const name = this.#names.get(principal) ?? this.#library.importName(principal);
    this.#names.set(principal, name);
    return name;
  }
}
