import { isDeepStrictEqual } from 'node:util';
import type { Identity } from '../identity/identity.js';
import { trueWithin } from '../runtime/clock.js';
import type { Clock } from '../runtime/clock.js';
import type { Connection } from './connection.js';
import { askText } from './own-calls.js';
import type { Exchange } from './own-calls.js';
import type { Server } from './servers.js';
import type { Upstream } from './upstream.js';

/** From the least to the most that users may share. */
const SHARING = ['none', 'permits', 'all'] as const;
export type Sharing = (typeof SHARING)[number];

export const SHARING_MEANS: Record<Sharing, string> = {
  all: 'Users share all entries: the metastore has no pre-event listener and no filter',
  permits:
    "Users share a table's partitions and statistics once the metastore has shown each of them the table: it has pre-event listeners",
  none: 'Users share no entries: the metastore has a server-side filter, or has not shown its settings',
};

/** What the settings of all metastores together allow the proxy to do. */
export interface Traits {
  readonly sharing: Sharing;
  /** The most partitions that one read may return. -1 if the proxy may not work such reads out itself. */
  readonly partitionLimit: number;
  /** Whether the `_req` forms of the partition reads exist. Hive 4 added them. */
  readonly hasRequestForms: boolean;
}

export const UNKNOWN_TRAITS: Traits = {
  sharing: 'none',
  partitionLimit: -1,
  hasRequestForms: false,
};

interface Finding {
  readonly traits: Traits;
  readonly recoveries: number;
  readonly connection: Connection;
}

const CONFIRM_DEADLINE_MS = 1000;
const ANSWER_TIMEOUT_MS = 10_000;
/** A relay can keep a connection open past a restart, so an answer is also renewed after this long. */
const RENEW_AFTER_MS = 60_000;

/**
 * Asks each metastore for the settings that decide what users may share, and which partition reads
 * the proxy may work out. Settings change only with a restart, which can be too quick for any call to
 * fail. So while users share entries, the connection that asked stays open: if it closes, the answer
 * no longer counts, and nothing is stored for others until the metastore has been asked again.
 */
export class ServerTraits {
  current = UNKNOWN_TRAITS;
  onChange: (() => void) | undefined;
  readonly #upstream: Upstream;
  readonly #identity: Identity;
  readonly #clock: Clock;
  readonly #findings = new Map<Server, Finding>();
  #confirming: Promise<boolean> | undefined;
  #askedAt = -Infinity;
  #stopped = false;

  constructor(upstream: Upstream, identity: Identity, clock: Clock) {
    this.#upstream = upstream;
    this.#identity = identity;
    this.#clock = clock;
  }

  /** Whether a metastore that is up may have other settings than those that are known. */
  get isDue(): boolean {
    return this.#upstream.servers.all.some((server) => this.#isDue(server));
  }

  /** Asks in the background, if that is due or it has been long. Call it after a load. */
  renew(): void {
    if (this.isDue) return void this.confirm();
    if (this.#clock.now() - this.#askedAt >= RENEW_AFTER_MS) void this.update(() => true);
  }

  /** Asks where that is due. Resolves soon, with whether `current` then holds. */
  confirm(): Promise<boolean> {
    if (this.#confirming) return this.#confirming;
    const done = this.update().finally(() => (this.#confirming = undefined));
    return (this.#confirming = trueWithin(this.#clock, CONFIRM_DEADLINE_MS, done));
  }

  /** As `confirm`, however long it takes. */
  async update(wanted = (server: Server): boolean => this.#isDue(server)): Promise<boolean> {
    this.#askedAt = this.#clock.now();
    const due = this.#upstream.servers.all.filter((server) => !server.failure && wanted(server));
    await Promise.allSettled(due.map((server) => this.#ask(server)));
    return !this.isDue;
  }

  stop(): void {
    this.#stopped = true;
    for (const { connection } of this.#findings.values()) connection.close();
  }

  #isDue(server: Server): boolean {
    if (server.failure) return false;
    const finding = this.#findings.get(server);
    if (finding?.recoveries !== server.recoveries) return true;
    return finding.connection.closed && finding.traits.sharing !== 'none';
  }

  /** A metastore that is down keeps its last finding, so that an outage costs no hits. */
  async #ask(server: Server): Promise<void> {
    const { servers, calls } = this.#upstream;
    let connection: Connection;
    let traits: Traits;
    try {
      connection = await servers.open(server, this.#identity);
      traits = await traitsOf((call) => {
        calls.poll++;
        return connection.exchange(call, { timeout: ANSWER_TIMEOUT_MS });
      });
    } catch (error) {
      // A server that is out of threads ignores a new connection, so a mere renewal proves nothing.
      if (this.#isDue(server)) await servers.probe(server);
      throw error;
    }
    if (traits.sharing === 'none' || this.#stopped) connection.close();
    this.#findings.get(server)?.connection.close();
    this.#findings.set(server, { traits, recoveries: server.recoveries, connection });

    const all = [...this.#findings.values()].map((finding) => finding.traits);
    const together: Traits = {
      sharing: SHARING.find((each) => all.some(({ sharing }) => sharing === each)) ?? 'none',
      partitionLimit: Math.min(...all.map(({ partitionLimit }) => partitionLimit)),
      hasRequestForms: all.every(({ hasRequestForms }) => hasRequestForms),
    };
    if (isDeepStrictEqual(together, this.current)) return;
    this.current = together;
    this.onChange?.();
  }
}

/** Hive 2.3 shows only keys that start with `hive.`, and later versions know each key by that name too. */
async function traitsOf(exchange: Exchange): Promise<Traits> {
  const ask = async (key: string, fallback = ''): Promise<string | undefined> => {
    const name = `hive.metastore.${key}`;
    const text = await askText(exchange, (client) => client.get_config_value(name, fallback));
    return text?.trim().toLowerCase();
  };
  // Every Hive has a default for this. A server that shows none is not showing its settings.
  const limit = await ask('limit.partition.request');
  if (!/^-?\d+$/.test(limit ?? '')) return UNKNOWN_TRAITS;
  const listeners = await ask('pre.event.listeners');
  if (listeners === undefined || (await ask('server.filter.enabled', 'false')) !== 'false')
    return UNKNOWN_TRAITS;
  // Without direct SQL, filters have another meaning.
  const hasDirectSql = (await ask('try.direct.sql')) === 'true';
  const version = await askText(exchange, (client) => client.getVersion());
  return {
    sharing: listeners === '' ? 'all' : 'permits',
    partitionLimit: !hasDirectSql ? -1 : Number(limit) < 0 ? Infinity : Number(limit),
    hasRequestForms: version?.startsWith('4.') ?? false,
  };
}
