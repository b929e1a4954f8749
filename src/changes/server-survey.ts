import type { Identity } from '../identity/identity.js';
import { askText, encodeCall, isUnknownMethod } from '../upstream/own-calls.js';
import type { Exchange } from '../upstream/own-calls.js';
import type { Server } from '../upstream/servers.js';
import type { Upstream } from '../upstream/upstream.js';
import type { Exactness } from './log-state.js';

const LISTENER_KEYS = [
  'hive.metastore.transactional.event.listeners',
  'metastore.transactional.event.listeners',
];

/** The classes that write events inside the transaction of a change. */
export async function listenersOf(exchange: Exchange): Promise<string[]> {
  let listeners = '';
  for (const key of LISTENER_KEYS)
    listeners ||= (await askText(exchange, (client) => client.get_config_value(key, ''))) ?? '';
  return listeners.split(/[,\s]+/).filter(Boolean);
}

/** Hive 2.3 and 3.1 both call themselves 3.0, but only the later has catalogs. */
async function isExactVersion(exchange: Exchange): Promise<boolean> {
  const version = (await askText(exchange, (client) => client.getVersion())) ?? '';
  if (!version.startsWith('3.')) return /^4\.[0-2](\.|$)/.test(version);
  return !isUnknownMethod(await exchange(encodeCall((client) => client.get_catalogs())));
}

/**
 * Asks each metastore whether it writes an exact log. All are asked, because one that does not can
 * take a write at any time.
 */
export class ServerSurvey {
  readonly #upstream: Upstream;
  readonly #identity: Identity;
  readonly #findings = new Map<Server, { exactness: Exactness; recoveries: number }>();

  constructor(upstream: Upstream, identity: Identity) {
    this.#upstream = upstream;
    this.#identity = identity;
  }

  get exactness(): Exactness {
    for (const server of this.#upstream.servers.all) {
      if (this.#isDue(server)) return 'unverified';
      const exactness = this.#findings.get(server)?.exactness ?? 'exact';
      if (exactness !== 'exact') return exactness;
    }
    return 'exact';
  }

  /** Has every metastore asked again. Call it when one may have been restarted unnoticed. */
  distrust(): void {
    for (const finding of this.#findings.values()) finding.recoveries = -1;
  }

  /** Asks those that are up and have not been asked since they last came back. Never rejects. */
  async update(): Promise<void> {
    const due = this.#upstream.servers.all.filter((server) => this.#isDue(server));
    await Promise.allSettled(due.map((server) => this.#ask(server)));
  }

  #isDue(server: Server): boolean {
    return !server.failure && this.#findings.get(server)?.recoveries !== server.recoveries;
  }

  async #ask(server: Server): Promise<void> {
    const { recoveries } = server;
    const connection = await this.#upstream.connectOutsidePool(this.#identity, server);
    const exchange: Exchange = (call) => connection.send(call, 'poll');
    try {
      let exactness: Exactness = 'exact';
      if (!(await isExactVersion(exchange))) exactness = 'hive_version';
      else if (
        !(await listenersOf(exchange)).some((name) => /(^|\.)DbNotificationListener$/.test(name))
      )
        exactness = 'listener';
      this.#findings.set(server, { exactness, recoveries });
    } finally {
      connection.close();
    }
  }
}
