import type { Clock } from '../runtime/clock.js';
import { Pacer } from '../runtime/pacer.js';
import { Load } from './load.js';
import { plain, snapshot } from './packing.js';
import type { Packed } from './packing.js';
import type { ScopeSet } from './scope-set.js';
import type { Store } from './store.js';
import type { Slot } from './tree.js';
import type { Loaded, LoadedItem, Query, Reader, ReadOutcome, Result } from './types.js';

type Joins<Answer> = Map<Load<Answer>, [index: number, slot: Slot<Load<Answer>>][]>;

/** A query with more keys than this is looked up and claimed in turns. */
export const KEY_STRIDE = 2000;

/** Completes a read that lacks some of its keys, from loads of its own and of other readers. */
export class Misses<Answer> {
  readonly #store: Store<Load<Answer>>;
  readonly #holds: ScopeSet;
  readonly #clock: Clock;

  constructor(store: Store<Load<Answer>>, holds: ScopeSet, clock: Clock) {
    this.#store = store;
    this.#holds = holds;
    this.#clock = clock;
  }

  /** Joins the loads under way for some lacking keys, and sends one load for the others. */
  async complete(
    query: Query<Answer>,
    values: Packed[],
    lacking: readonly number[],
    now: number,
    checked: boolean,
    reader: Reader,
  ): Promise<Result<Answer>> {
    const { keys, region } = query;
    const own = new Load(this.#store, query, false);
    const joins: Joins<Answer> = new Map();
    let held = 0;
    const pacer = new Pacer(KEY_STRIDE + 1);
    for (const index of lacking) {
      if (pacer.due()) await pacer.pause();
      const slot = this.#store.slotOf(keys[index]);
      const other = slot?.claim;
      // A refresh is never joined: it may be waiting behind every foreground call.
      // Nor is a load that is still claiming its keys, because joining it would send it too soon.
      const isUnderWay =
        other?.isSent &&
        !other.background &&
        now - other.startedAt < region.lifetimes.ttl &&
        !slot?.node.marks?.anySince(other.startedAt);
      const joining = isUnderWay && (query.joining?.(keys[index]) ?? 'any');
      if (slot && other && (joining === 'any' || (joining === 'checked' && checked))) {
        const joined = joins.get(other) ?? [];
        joined.push([index, slot]);
        joins.set(other, joined);
      } else {
        const isHeld = this.#holds.covers(keys[index]);
        if (isHeld) held++;
        // If each reader took the slot from the one before, none of their loads would ever be stored.
        own.want(index, !isHeld && !isUnderWay);
      }
    }

    const loads = own.size > 0 ? [own, ...joins.keys()] : [...joins.keys()];
    const count = (bypassed: number): ReadOutcome => {
      region.hits += keys.length - lacking.length;
      region.bypasses += bypassed;
      region.misses += lacking.length - bypassed;
      region.loads += Math.max(own.size - bypassed, 0);
      return bypassed === lacking.length ? 'bypass' : 'miss';
    };

    let results: Loaded<Answer>[];
    try {
      results = await Promise.all(loads.map((load) => load.run(now, reader)));
    } catch (error) {
      count(held);
      if (!this.#fillWithStale(query, values, lacking)) throw error;
      return { outcome: 'stale', values };
    }

    const [first] = results;
    const privateItems = results.flatMap(({ items }) => items?.filter(isPrivate) ?? []);
    const outcome = count(Math.min(held + privateItems.length, lacking.length));
    const reason = outcome === 'bypass' ? privateItems[0]?.reason : undefined;
    const tookJoined = this.#takeJoined(query, values, joins, checked);
    const oneLoadForAll =
      loads.length === 1 && lacking.length === keys.length && loads[0].size === keys.length;
    const isSharedError = !first.items && !first.private;
    const hasAnswer =
      oneLoadForAll && loads[0].form === query.form && (tookJoined || isSharedError);
    if (hasAnswer && !query.wantsValues) return { outcome, reason, answer: first.answer };
    if (tookJoined && takeOwn(values, own, first)) return { outcome, reason, values };
    if (query.wantsValues) return { outcome, reason, answer: first.answer };
    const again = await query.load([...keys.keys()], [reader]);
    return { outcome, reason, answer: again.answer };
  }

  /**
   * Puts the items of other readers' loads in their places. False if one may not be used.
   *
   * Such a load began before this reader arrived, so it can be as stale as a hit. A tracked item
   * is therefore taken only while it is stored, and then counts as a hit on its slot.
   */
  #takeJoined(
    query: Query<Answer>,
    values: Packed[],
    joins: Joins<Answer>,
    checked: boolean,
  ): boolean {
    const second = Math.floor(this.#clock.now() / 1000);
    for (const [load, joined] of joins) {
      for (const [index, slot] of joined) {
        const item = load.sharedItem(slot);
        if (!item) return false;
        values[index] = plain(item.bytes);
        if (checked && !item.caution) continue;
        if (!checked && item.caution === 'check') return false;
        if (item.state === 'missing') {
          if (query.checksMissing) return false;
        } else if (query.tracking) {
          if (!load.isStoredIn(slot)) return false;
          this.#store.noteHit(slot, second, false);
        }
      }
    }
    return true;
  }

  /** An outage never looks like "not found", so only what was found is served past its TTL. */
  #fillWithStale(query: Query<Answer>, values: Packed[], lacking: readonly number[]): boolean {
    const { ttl, serveStaleFor } = query.region.lifetimes;
    if (serveStaleFor === 0) return false;
    const now = this.#clock.now();
    const slots: Slot<Load<Answer>>[] = [];
    for (const index of lacking) {
      const slot = this.#store.slotOf(query.keys[index]);
      if (!slot?.stamp || slot.stamp.missing || slot.stamp.caution === 'check') return false;
      if (slot.node.marks?.anySince(slot.stamp.loadedAt)) return false;
      if (now - slot.stamp.loadedAt >= ttl + serveStaleFor) return false;
      values[index] = snapshot(slot);
      slots.push(slot);
    }
    for (const slot of slots) this.#store.noteHit(slot, Math.floor(now / 1000), false);
    query.region.staleHits += slots.length;
    return true;
  }
}

function isPrivate({ state }: LoadedItem): boolean {
  return state === 'private';
}

/** Puts the items of the reader's own load in their places. False if its answer had none. */
function takeOwn<Answer>(values: Packed[], own: Load<Answer>, { items }: Loaded<Answer>): boolean {
  let position = 0;
  for (const index of own.indexes) {
    if (!items) return false;
    values[index] = plain(items[position++].bytes);
  }
  return true;
}
