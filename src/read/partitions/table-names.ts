import { LRUCache } from 'lru-cache';
import type { Cache } from '../../cache/cache.js';
import type { Query } from '../../cache/types.js';
import { databaseArgument } from '../../hive/names.js';
import type { TableName } from '../../hive/names.js';
import type { Identity } from '../../identity/identity.js';
import type { Clock } from '../../runtime/clock.js';
import { callOver } from '../../upstream/own-calls.js';
import type { Upstream } from '../../upstream/upstream.js';
import type { Reply } from '../../wire/protocol.js';
import { firstAt } from '../../wire/result.js';
import type { ReadPolicy } from '../read-policy.js';
import { NameIndex } from './name-index.js';

export interface TableNamesParts {
  readonly clock: Clock;
  readonly cache: Cache<Reply>;
  readonly policy: ReadPolicy;
  readonly upstream: Upstream;
}

/** A table's names are loaded once this many reads of its partitions have been relayed in the window. */
const RELAYS_BEFORE_LOAD = 3;
const WINDOW_MS = 10 * 60_000;
const MAX_WATCHED_TABLES = 10_000;
const BYTES_PER_INDEX = 1000;

/**
 * Decides when a table's partition names are worth loading, and keeps the indexes of those in use.
 * No read waits for names that it did not ask for.
 */
export class TableNames {
  readonly #parts: TableNamesParts;
  readonly #relays = new LRUCache<string, { count: number; since: number }>({
    max: MAX_WATCHED_TABLES,
  });
  /** By the cached reply of `get_partition_names`. */
  readonly #indexes: LRUCache<Buffer, { index: Promise<NameIndex | undefined> }>;

  constructor(parts: TableNamesParts) {
    this.#parts = parts;
    this.#indexes = new LRUCache({ maxSize: parts.policy.maxIndexBytes });
  }

  /** Undefined if the names are too many, or not all spelled as Hive spells them. */
  async indexOf(listing: Buffer): Promise<NameIndex | undefined> {
    const { maxIndexBytes, maxPartitionNames } = this.#parts.policy;
    const kept = this.#indexes.get(listing);
    if (kept) return kept.index;
    // The listing counts too, because it is kept as the key.
    const sizeWith = (bytes: number): number => BYTES_PER_INDEX + listing.length + bytes;
    const list = firstAt(listing, '0');
    if (!list || sizeWith(listing.length) > maxIndexBytes) return undefined;
    const index = NameIndex.ofList(listing, list.start, maxPartitionNames).then((built) => {
      const fitting = built && sizeWith(built.bytes) <= maxIndexBytes ? built : undefined;
      this.#indexes.set(listing, { index }, { size: sizeWith(fitting?.bytes ?? 0) });
      return fitting;
    });
    this.#indexes.set(listing, { index }, { size: sizeWith(listing.length) });
    return index;
  }

  /** A read of the table's partitions goes to the metastore, because `names` is not cached. */
  noteRelay(table: TableName, names: Query<Reply>, identity: Identity): void {
    const now = this.#parts.clock.now();
    const key = JSON.stringify(names.keys);
    let relays = this.#relays.get(key);
    if (!relays || now - relays.since > WINDOW_MS)
      this.#relays.set(key, (relays = { count: 0, since: now }));
    if (++relays.count !== RELAYS_BEFORE_LOAD) return;
    void this.#hasFewEnough(table, identity).then((few) => {
      // A table that has too many is not counted again until its window ends.
      if (!few) return;
      this.#relays.delete(key);
      this.#parts.cache.preload(names);
    });
  }

  async #hasFewEnough(table: TableName, identity: Identity): Promise<boolean> {
    const { upstream, policy } = this.#parts;
    const database = databaseArgument(table, policy.defaultCatalog);
    const count = await callOver(
      (call) => upstream.send(call, identity, 'refresh'),
      (client) => client.get_num_partitions_by_filter(database, table.table, ''),
    ).catch(() => Infinity);
    return count <= policy.maxPartitionNames;
  }
}
