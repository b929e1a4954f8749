import { LRUCache } from 'lru-cache';
import { ANY_CATALOG } from '../changes/change.js';
import type { Change } from '../changes/change.js';
import type { Source } from '../changes/invalidator.js';
import type { TableName } from '../hive/names.js';
import type { Named } from '../hive/targets.js';
import type { Clock } from '../runtime/clock.js';
import type { BypassReason } from './decision.js';

type What =
  | { readonly kind: 'loaded' | 'missing' }
  | { readonly kind: 'bypassed'; readonly reason: BypassReason }
  | { readonly kind: 'dropped'; readonly source: Source };

export type TableEvent = What & { readonly at: number; readonly serial: number };

const MAX_BYTES = 4 << 20;
const BYTES_PER_EVENT = 200;
/** These kinds leave every table's own entry in place. */
const SPARES_TABLES: readonly Change['kind'][] = [
  'roles',
  'privileges',
  'constraints',
  'databaseObject',
  'functions',
  'writeIds',
  'commit',
];

/** What last happened to the entries of each table, so that a look-up can say why there are none. */
export class LastEvents {
  readonly #clock: Clock;
  /** By the names of a table, or of a database or catalog that was dropped whole. */
  readonly #events = new LRUCache<string, TableEvent>({
    maxSize: MAX_BYTES,
    sizeCalculation: (_, key) => BYTES_PER_EVENT + 2 * key.length,
  });
  #serial = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A read has gone to the metastore. Without a reason, it was to fill the cache. */
  noteRead(named: Named | undefined, reason?: BypassReason): void {
    if (named?.database === undefined || named.table === undefined) return;
    const what: What = reason ? { kind: 'bypassed', reason } : { kind: 'loaded' };
    this.#note([named.catalog, named.database, named.table], what);
  }

  noteMissing({ catalog, database, table }: TableName): void {
    this.#note([catalog, database, table], { kind: 'missing' });
  }

  noteChange(change: Change, source: Source): void {
    if (SPARES_TABLES.includes(change.kind)) return;
    const { catalog, database, table } = change as Partial<TableName>;
    const names = [catalog, database, table].filter((name) => name !== undefined);
    const own = table === undefined ? undefined : this.#events.peek(names.join('\0'));
    if (catalog === ANY_CATALOG || (table !== undefined && !mayHaveEntries(own))) return;
    this.#note(names, { kind: 'dropped', source });
  }

  /** Undefined unless something has happened to the table itself, as far as is remembered. */
  of({ catalog, database, table }: TableName): TableEvent | undefined {
    const names = [catalog, database, table];
    const [own, ...wider] = [3, 2, 1, 0].map((depth) =>
      this.#events.get(names.slice(0, depth).join('\0')),
    );
    if (!own || !mayHaveEntries(own)) return own;
    return wider.reduce(
      (last = own, each) => (each && each.serial > last.serial ? each : last),
      own,
    );
  }

  #note(names: readonly string[], what: What): void {
    this.#events.set(names.join('\0'), { at: this.#clock.now(), serial: ++this.#serial, ...what });
  }
}

/** If not, no flush or write is the reason why nothing is cached. */
function mayHaveEntries(last: TableEvent | undefined): boolean {
  if (!last || last.kind === 'missing') return false;
  return last.kind !== 'bypassed' || last.reason === 'lease';
}
