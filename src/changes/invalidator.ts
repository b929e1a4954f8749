import type { Cache } from '../cache/cache.js';
import type { Scope } from '../cache/types.js';
import type { TableName } from '../hive/names.js';
import { partitionId } from '../hive/partition-names.js';
import type { PartitionSpec } from '../hive/partition-names.js';
import type { Reply } from '../wire/protocol.js';
import { ANY_CATALOG } from './change.js';
import type { Change } from './change.js';
import { CATALOGS, scopesOf, tablePath } from './scopes.js';
import type { ChangeScope } from './scopes.js';
import { Transactions } from './transactions.js';

export type Source = 'write' | 'flush' | 'event' | 'replica' | 'reset';

export interface Dropped {
  /** Entries of the objects that were named. */
  named: number;
  /** Listings that could show those objects. They are dropped even if no such object exists. */
  listings: number;
  readonly scopes: Scope[];
}

/** Keeps the scopes of some changes empty. */
export interface Hold {
  /** Invalidates again, because what the changes cover can grow, as when a new catalog is first read. */
  dropAgain(): void;
  /** Ends the hold, and drops once more. */
  release(): void;
}

/** The one way in which writes, flushes, events and other replicas reach the cache. */
export class Invalidator {
  readonly changes: Record<Source, number> = { write: 0, flush: 0, event: 0, replica: 0, reset: 0 };
  readonly dropped: Record<Source, number> = { ...this.changes };
  readonly #cache: Cache<Reply>;
  readonly #transactions = new Transactions();
  readonly #onChange: (change: Change, source: Source) => void;

  constructor(cache: Cache<Reply>, onChange: (change: Change, source: Source) => void) {
    this.#cache = cache;
    this.#onChange = onChange;
  }

  readonly columnsOf = (table: TableName): readonly string[] | undefined =>
    this.#cache.noteAt(tablePath(table, 'partitions')) ??
    this.#cache.noteAt(tablePath(table, 'table')) ??
    this.#cache.noteAt(tablePath(table, 'partitionStatistics')) ??
    this.#cache.noteAt(tablePath(table, 'partitionNames'));

  /**
   * Drops what the changes make out of date. That happens synchronously, except for
   * `matchingPartitions`, which may have to scan a table's partitions.
   */
  async apply(given: readonly Change[], source: Source): Promise<Dropped> {
    const changes = given.flatMap((change) => this.#transactions.resolve(change));
    const dropped: Dropped = { named: 0, listings: 0, scopes: [] };
    for (const change of changes) {
      for (const scope of this.#scopesOf(change)) {
        dropped.scopes.push(scope);
        dropped[scope.related ? 'listings' : 'named'] += this.#cache.invalidate([scope]);
      }
      if (change.kind === 'matchingPartitions') dropped.named += await this.#dropMatching(change);
    }
    this.#count(changes, source, dropped.named + dropped.listings);
    return dropped;
  }

  hold(given: readonly Change[], source: Source): Hold {
    const changes = given.flatMap((change) => this.#transactions.resolve(change));
    const scopes = (): Scope[] => changes.flatMap((change) => this.#scopesOf(change));
    const { dropped, release } = this.#cache.hold(scopes());
    this.#count(changes, source, dropped);
    const dropAgain = (): void => void (this.dropped[source] += this.#cache.invalidate(scopes()));
    return { dropAgain, release: () => (dropAgain(), release()) };
  }

  #scopesOf(change: Change): ChangeScope[] {
    if (!('catalog' in change) || change.catalog !== ANY_CATALOG)
      return scopesOf(change, this.columnsOf);
    return this.#cache
      .namesUnder(CATALOGS)
      .flatMap((catalog) => scopesOf({ ...change, catalog }, this.columnsOf));
  }

  #count(changes: readonly Change[], source: Source, dropped: number): void {
    this.changes[source] += changes.length;
    this.dropped[source] += dropped;
    for (const change of changes) this.#onChange(change, source);
  }

  async #dropMatching(spec: TableName & PartitionSpec): Promise<number> {
    const paths = [tablePath(spec, 'partitions'), tablePath(spec, 'partitionStatistics')];
    const wanted = spec.values.map((value) => partitionId([value]));
    const columns = this.columnsOf(spec) ?? [];
    const places = spec.columns.map((column) => columns.indexOf(column));
    const known = !places.includes(-1);
    if (known && places.length === columns.length) {
      const id = columns.map((column) => wanted[spec.columns.indexOf(column)]).join('/');
      return this.#cache.invalidate(paths.map((path) => ({ path, items: [id] })));
    }
    // If the order of the columns is not known, a value may stand in any place.
    const matches = (id: string): boolean => {
      const values = id.split('/');
      return wanted.every((value, at) =>
        known ? values[places[at]] === value : values.includes(value),
      );
    };
    let dropped = 0;
    for (const path of paths) dropped += await this.#cache.invalidateMatching(path, matches);
    return dropped;
  }
}
