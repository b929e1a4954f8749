import { setImmediate } from 'node:timers/promises';
import type { Cache, Peeked } from '../../cache/cache.js';
import { plain, snapshot, unpackedSize } from '../../cache/packing.js';
import type { Packed } from '../../cache/packing.js';
import type { ReadOutcome } from '../../cache/types.js';
import { sameColumns } from '../../changes/change.js';
import { partitionName, unescapeValue } from '../../hive/partition-names.js';
import type { Budget } from '../../runtime/budget.js';
import type { Clock } from '../../runtime/clock.js';
import type { Session } from '../../upstream/session.js';
import { Type } from '../../wire/protocol.js';
import type { Reply } from '../../wire/protocol.js';
import { envelopeOf } from '../../wire/splice.js';
import { BYTES_PER_KEY, KEYS_SHARE } from '../assembly.js';
import { structList } from '../plans/batch-plan.js';
import type { SelectingRead } from '../prepared-reads.js';
import type { Preparer } from '../preparer.js';
import type { ReadPolicy } from '../read-policy.js';
import { cachedLayout } from './layout.js';
import type { Layout } from './layout.js';
import { pick } from './matching.js';
import { NameIndex } from './name-index.js';
import type { Picks } from './name-index.js';
import { PickingQueue } from './picking-queue.js';
import type { Selection } from './selection.js';
import type { TableNames } from './table-names.js';

export interface SelectorParts {
  readonly clock: Clock;
  readonly cache: Cache<Reply>;
  readonly budget: Budget;
  readonly policy: ReadPolicy;
  readonly preparer: Preparer;
  readonly names: TableNames;
}

/** One read that is being worked out. */
export interface Selecting {
  readonly prepared: SelectingRead;
  readonly session: Session;
  readonly checked: boolean;
}

export interface Selected {
  readonly outcome: ReadOutcome;
  readonly parts: readonly Packed[];
}

/** A larger reply is left to the metastore, from which it can be streamed. */
const MAX_PARTITIONS = 20_000;
const NAMES_PER_CALL = 1000;
/** A read has the outcome of the worst of its parts. */
const BEST_TO_WORST: readonly ReadOutcome[] = ['hit', 'miss', 'bypass', 'stale'];

/**
 * Works out reads of partitions from the table's cached names and its partitions' own entries, so
 * that a partition is stored once however it is asked for, and only those that are lacking are fetched.
 *
 * A write to some partitions leaves the names cached, and marks those partitions in them
 * (`cache/marks.ts`). A marked partition may have been added or dropped, so its own entry decides.
 *
 * Wherever the answer is not certain, or the metastore answers a part with an error, this gives
 * undefined. The read is then made as the client sent it, and gets the metastore's own answer.
 */
export class Selector {
  readonly #parts: SelectorParts;
  readonly #queue = new PickingQueue();

  constructor(parts: SelectorParts) {
    this.#parts = parts;
  }

  select(selecting: Selecting): Promise<Selected | undefined> | undefined {
    const { cache, names } = this.#parts;
    const { selection, query, allNames } = selecting.prepared;
    if (selection.kind !== 'allNames' && cache.peek(query.keys[0])) return undefined;
    const layout = cachedLayout(cache, selection.table);
    if (selection.kind === 'one') return layout && this.#one(selecting, selection, layout);

    const listing = cache.peek(allNames.keys[0]);
    if (selection.kind === 'allNames' && !listing?.marked.length) return undefined;
    if (!listing) {
      if (layout) names.noteRelay(selection.table, allNames, selecting.session.identity);
      return undefined;
    }
    return this.#list(selecting, selection, listing, layout).then((selected) => {
      if (selected) cache.touch(allNames);
      return selected;
    });
  }

  /** For when the metastore has failed: uses what `cache.serve-stale-for` still allows. */
  async selectStale(selecting: Selecting): Promise<Selected | undefined> {
    const { cache } = this.#parts;
    const { selection, allNames } = selecting.prepared;
    const { ttl, serveStaleFor } = allNames.region.lifetimes;
    const layout = cachedLayout(cache, selection.table, ttl + serveStaleFor);
    const listing = cache.peek(allNames.keys[0], ttl + serveStaleFor);
    const selected = await (selection.kind === 'one'
      ? layout && this.#one(selecting, selection, layout)
      : listing && this.#list(selecting, selection, listing, layout));
    return selected && { ...selected, outcome: 'stale' };
  }

  async #one(
    selecting: Selecting,
    { shape, values, columns: given }: Extract<Selection, { kind: 'one' }>,
    { columns }: Layout,
  ): Promise<Selected | undefined> {
    const fits = values.length === columns.length && sameColumns(given ?? columns, columns);
    if (!fits || values.includes('') || this.#parts.policy.traits.partitionLimit === 0)
      return undefined;
    const found = await this.#partitions(selecting, [partitionName({ columns, values })]);
    if (!found || unpackedSize(found.parts[0]) === 0) return undefined;
    return { ...found, parts: enveloped(shape.at, Type.STRUCT, found.parts) };
  }

  async #list(
    selecting: Selecting,
    { kind, shape, criterion, most }: Exclude<Selection, { kind: 'one' }>,
    listing: Peeked,
    known: Layout | undefined,
  ): Promise<Selected | undefined> {
    const index = await this.#parts.names.indexOf(listing.bytes);
    // Listing every name needs no types, and the names show their own columns.
    const layout =
      known ?? (kind === 'allNames' && index && { columns: index.columnNames, types: [] });
    if (!index || !layout) return undefined;
    if (index.size > 0 && !sameColumns(index.columnNames, layout.columns)) return undefined;
    const marked = await indexOfIds(listing.marked, layout);
    const markedPicks = marked && (await pick(marked, layout, criterion));
    const doubtful = markedPicks && marked.names(markedPicks);
    if (!doubtful) return undefined;
    const withCertain = <Value>(use: (picks: Picks) => Value): Promise<Value | undefined> =>
      this.#queue.run(index, async () => {
        const picks = await pick(index, layout, criterion);
        if (picks) index.unpick(picks, doubtful);
        return picks && use(picks);
      });

    if (shape.returns === 'names') {
      // No client sees these partitions, so they are read as if checked and do not become suspect.
      const found = await this.#partitions({ ...selecting, checked: true }, doubtful);
      if (!found) return undefined;
      const existing = doubtful.filter((_, at) => unpackedSize(found.parts[at]) > 0);
      const names = await withCertain((picks) => index.encode(picks, existing));
      if (!names || names.count > most) return undefined;
      return { ...found, parts: enveloped(shape.at, Type.LIST, [plain(names.list)]) };
    }
    const room = Math.min(most, MAX_PARTITIONS) - doubtful.length;
    const certain = room < 0 ? undefined : await withCertain((picks) => index.names(picks, room));
    const found = certain && (await this.#partitions(selecting, [...certain, ...doubtful].sort()));
    return found && { ...found, parts: enveloped(shape.at, Type.LIST, structList(found.parts)) };
  }

  /** One part for each of the sorted names, which is empty if there is no such partition. */
  async #partitions(
    { prepared, session, checked }: Selecting,
    names: readonly string[],
  ): Promise<Selected | undefined> {
    const { clock, cache, budget, preparer } = this.#parts;
    const parts: Packed[] = [];
    let worst = 0;
    let held = 0;
    const hold = (bytes: number): boolean => {
      budget.addUntilReply(bytes);
      held += bytes;
      return budget.fits(0, KEYS_SHARE);
    };
    try {
      for (let from = 0; from < names.length; from += NAMES_PER_CALL) {
        const some = names.slice(from, from + NAMES_PER_CALL);
        if (!hold(some.length * BYTES_PER_KEY)) return undefined;
        const query = preparer.partitionsByName(prepared, some);
        const pending = query && cache.read(query, clock.now(), checked, session);
        const result = pending instanceof Promise ? await pending : pending;
        if (!result || !('values' in result)) return undefined;
        worst = Math.max(worst, BEST_TO_WORST.indexOf(result.outcome));
        parts.push(...result.values.map(snapshot));
        hold(result.values.reduce((sum, { content }) => sum + content.length, 0));
        if (from + NAMES_PER_CALL < names.length) await setImmediate();
      }
    } finally {
      budget.addUntilReply(-held);
    }
    return { outcome: BEST_TO_WORST[worst], parts };
  }
}

async function indexOfIds(
  ids: readonly string[],
  { columns }: Layout,
): Promise<NameIndex | undefined> {
  const lists = ids.map((id) => id.split('/').map(unescapeValue));
  if (lists.some((values) => values.length !== columns.length)) return undefined;
  return NameIndex.of(lists.map((values) => partitionName({ columns, values })));
}

function enveloped(at: string, type: number, parts: readonly Packed[]): Packed[] {
  const { opening, closing } = envelopeOf(at, type);
  return [plain(opening), ...parts, plain(closing)];
}
