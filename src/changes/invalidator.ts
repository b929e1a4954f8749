import type { Cache } from '../cache/cache.js';
import type { Scope } from '../cache/types.js';
import type { Change } from '../catalog/change.js';
import type { TableName } from '../catalog/names.js';
import { partitionId } from '../catalog/partition-names.js';
import type { PartitionSpec } from '../catalog/partition-names.js';
import { scopesOf, tablePath } from '../catalog/scopes.js';
import type { Reply } from '../wire/protocol.js';

export type Source = 'write' | 'flush' | 'event' | 'replica' | 'reset';

/** The one way in which writes, flushes, events and other replicas reach the cache. */
export class Invalidator {
  readonly changes: Record<Source, number> = { write: 0, flush: 0, event: 0, replica: 0, reset: 0 };
  readonly dropped: Record<Source, number> = { ...this.changes };
  readonly #cache: Cache<Reply>;
  readonly #onChange: (change: Change, source: Source) => void;

  constructor(cache: Cache<Reply>, onChange: (change: Change, source: Source) => void) {
    this.#cache = cache;
    this.#onChange = onChange;
  }

  readonly columnsOf = (table: TableName): readonly string[] | undefined =>
    this.#cache.noteAt(tablePath(table, 'partitions')) ??
    this.#cache.noteAt(tablePath(table, 'table')) ??
    this.#cache.noteAt(tablePath(table, 'partitionStatistics'));

  /** Resolves with the number of entries dropped. Only `matchingPartitions` has to wait. */
  async apply(changes: readonly Change[], source: Source): Promise<number> {
    let dropped = 0;
    for (const change of changes) {
      dropped += this.#cache.invalidate(scopesOf(change, this.columnsOf));
      if (change.kind === 'matchingPartitions') dropped += await this.#dropMatching(change);
    }
    this.#count(changes, source, dropped);
    return dropped;
  }

  /** For the time of a write. The returned function ends the hold and invalidates again. */
  hold(changes: readonly Change[], source: Source): () => void {
    const scopes = (): Scope[] => changes.flatMap((change) => scopesOf(change, this.columnsOf));
    const { dropped, release } = this.#cache.hold(scopes());
    this.#count(changes, source, dropped);
    return () => {
      this.dropped[source] += this.#cache.invalidate(scopes());
      release();
    };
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
