import type { Clock } from '../runtime/clock.js';
import { Pacer } from '../runtime/pacer.js';
import { Load } from './load.js';
import { plain, unpack } from './packing.js';
import type { Packed } from './packing.js';
import { RefreshQueue } from './refresh-queue.js';
import { ScopeSet } from './scope-set.js';
import { Store } from './store.js';
import type { Bounds } from './store.js';
import type { SuspectKeeper } from './suspects.js';
import type { Slot } from './tree.js';
import type { Key, Loaded, LoadedItem, Path, Query, Reader, Scope, Stamp } from './types.js';

export interface CacheOptions extends Bounds {
  readonly clock: Clock;
  readonly maxRefreshes: number;
  readonly suspects: SuspectKeeper;
}

export type ReadOutcome = 'hit' | 'miss' | 'bypass' | 'stale';

/**
 * The result of a read: the answer of the origin (the metastore) to the whole query, or one value for
 * each key. The values can be live slots, so use them before yielding to the event loop.
 */
export type Result<Answer> = {
  readonly outcome: ReadOutcome;
  /** For a bypass, the reason that the loaded items gave. It is absent if a hold caused the bypass. */
  readonly reason?: string;
} & ({ readonly answer: Answer } | { readonly values: readonly Packed[] });

/** An entry as `peek` finds it. */
export interface Peeked {
  readonly bytes: Buffer;
  readonly stamp: Stamp;
  /** The items that have been marked since its load began. */
  readonly marked: readonly string[];
}

type Joins<Answer> = Map<Load<Answer>, [index: number, slot: Slot<Load<Answer>>][]>;

/** The indexes of the keys that must be loaded, and of those that are due for a refresh. */
interface LookUp {
  readonly lacking: number[] | undefined;
  readonly aging: number[] | undefined;
  /** For one of the lacking keys there is an entry or a load that only a checked read may use. */
  readonly needsCheck: boolean;
}

const SCAN_STRIDE = 2000;
/** A query with more keys than this is looked up and claimed in turns. */
const KEY_STRIDE = 2000;

/**
 * A read-through cache. A read looks up each of its keys. Those that are young enough are hits, and
 * an aging one also starts a reload in the background. For the others the reader joins a load that
 * is under way, or begins one. Invalidation goes by scope: a subtree of paths, or some items of one.
 */
export class Cache<Answer> {
  readonly #clock: Clock;
  readonly #store: Store<Load<Answer>>;
  readonly #refreshes: RefreshQueue;
  readonly #holds = new ScopeSet();

  constructor(options: CacheOptions) {
    const { clock } = options;
    this.#clock = clock;
    this.#store = new Store(options, options.suspects, () => clock.now());
    this.#refreshes = new RefreshQueue(options.maxRefreshes);
  }

  get bytes(): number {
    return this.#store.bytes;
  }

  get pendingRefreshes(): number {
    return this.#refreshes.pending;
  }

  /**
   * Answers synchronously if every key is a hit, and they are few. `checked` says that all of the origin's changes up
   * to the reader's arrival have been applied. Returns undefined if the answer needs that.
   */
  read(
    query: Query<Answer>,
    now: number,
    checked: boolean,
    reader: Reader,
  ): Result<Answer> | Promise<Result<Answer>> | undefined {
    const { keys, region } = query;
    if (keys.length > KEY_STRIDE) return this.#readInTurns(query, now, checked, reader);
    const values = new Array<Packed>(keys.length);
    const { lacking, aging, needsCheck } = this.#lookUp(query, values, 0, now, checked);
    if (needsCheck) return undefined;
    if (aging) this.#refresh(query, aging);
    if (lacking) return this.#complete(query, values.map(snapshot), lacking, now, checked, reader);
    region.hits += keys.length;
    return { outcome: 'hit', values };
  }

  /** An entry that was found, and is younger than `maxAge` or else its TTL. This counts as no hit. */
  peek(key: Key, maxAge?: number): Peeked | undefined {
    const slot = this.#slotOf(key);
    return slot && this.#peekInto(slot, maxAge);
  }

  /** As `peek`, for any tracked entry at the path. */
  peekTracked(path: Path, maxAge?: number): Peeked | undefined {
    for (const slot of this.#store.root.descend(path)?.ownSlots() ?? []) {
      const peeked = slot.stamp?.tracking && this.#peekInto(slot, maxAge);
      if (peeked) return peeked;
    }
    return undefined;
  }

  /** Counts a hit on what was peeked at, so that it is kept and refreshed. It loads nothing that is gone. */
  touch(query: Query<Answer>): void {
    const { aging } = this.#lookUp(query, [], 0, this.#clock.now(), false);
    if (aging) this.#refresh(query, aging);
    query.region.hits += query.keys.length;
  }

  /** Loads the keys that have no load under way, in the background. */
  preload(query: Query<Answer>): void {
    const idle = [...query.keys.keys()].filter((index) => !this.#slotOf(query.keys[index])?.claim);
    this.#refresh(query, idle);
  }

  /** Returns how many entries were dropped. */
  invalidate(scopes: readonly Scope[]): number {
    return scopes.reduce((dropped, scope) => dropped + this.#store.invalidate(scope), 0);
  }

  /** Drops the path's items that match, yielding to the event loop as it scans. Returns the count. */
  async invalidateMatching(path: Path, matches: (item: string) => boolean): Promise<number> {
    const pacer = new Pacer(SCAN_STRIDE);
    const node = this.#store.root.descend(path);
    // Items that are added meanwhile come last, and were loaded after this call began.
    let left = node?.items?.size ?? 0;
    let dropped = 0;
    for (const item of node?.items?.keys() ?? []) {
      if (left-- === 0 || !node?.attached) break;
      if (matches(item)) dropped += this.#store.invalidate({ path, items: [item] });
      if (pacer.due()) await pacer.pause();
    }
    return dropped;
  }

  /**
   * Invalidates the scopes, and stores nothing in them until the returned function is called.
   * A held scope is therefore empty, or marked, and a hit needs no check for holds.
   */
  hold(scopes: readonly Scope[]): { dropped: number; release: () => void } {
    for (const scope of scopes) this.#holds.change(scope, 1);
    const release = (): void => {
      for (const scope of scopes) this.#holds.change(scope, -1);
    };
    return { dropped: this.invalidate(scopes), release };
  }

  /** Resolves once the byte count and the retired suspects reflect every invalidation so far. */
  swept(): Promise<void> {
    return this.#store.swept();
  }

  /** Call it as a check of the origin's log begins. Returns the epoch to give to `endCheck`. */
  beginCheck(): number {
    return this.#store.epochs.begin();
  }

  /**
   * Ends a check whose changes have all been invalidated. Any entry that is still cached was therefore
   * current at the hits that came before the check, and is no longer suspect for them.
   */
  endCheck(epoch: number): void {
    this.#store.epochs.checked = epoch;
  }

  /** The names of the paths just below this one. */
  namesUnder(path: Path): string[] {
    return [...(this.#store.root.descend(path)?.children?.keys() ?? [])];
  }

  noteAt(path: Path): readonly string[] | undefined {
    return this.#store.root.descend(path)?.note;
  }

  /** The stamp of each entry at the path and below it. */
  *stampsAt(path: Path): Generator<Stamp> {
    for (const node of this.#store.root.descend(path)?.nodes() ?? []) {
      for (const { stamp } of node.ownSlots()) if (stamp) yield stamp;
    }
  }

  /** Puts the hits among the next `KEY_STRIDE` keys into `values`. */
  #lookUp(
    query: Query<Answer>,
    values: Packed[],
    from: number,
    now: number,
    checked: boolean,
  ): LookUp {
    const { keys, region } = query;
    const { ttl, missingTtl, refresh } = region.lifetimes;
    const second = Math.floor(now / 1000);
    const to = Math.min(from + KEY_STRIDE, keys.length);
    let lacking: number[] | undefined;
    let aging: number[] | undefined;
    let needsCheck = false;
    let path: Path | undefined;
    let node;
    for (let index = from; index < to; index++) {
      const key = keys[index];
      if (key.path !== path) node = this.#store.root.descend((path = key.path));
      const slot = node?.slot(key.item, key.variant);
      const age = slot?.stamp ? now - slot.stamp.loadedAt : Infinity;
      if (!slot || age >= (slot.stamp?.missing ? missingTtl : ttl)) {
        // Checking first also keeps the event of the last write from dropping what is loaded now.
        if (!checked && query.joining?.(key) === 'checked') needsCheck = true;
        (lacking ??= []).push(index);
      } else if (!checked && isOnlyForChecked(query, slot.stamp)) {
        needsCheck = true;
        (lacking ??= []).push(index);
      } else {
        this.#store.noteHit(slot, second, checked);
        values[index] = slot;
        if (refresh > 0 && age >= refresh && !slot.claim) (aging ??= []).push(index);
      }
    }
    return { lacking, aging, needsCheck };
  }

  /** What would need a check is loaded again. Each stride that is due for a refresh gets its own. */
  async #readInTurns(
    query: Query<Answer>,
    now: number,
    checked: boolean,
    reader: Reader,
  ): Promise<Result<Answer>> {
    const { keys, region } = query;
    const values = new Array<Packed>(keys.length);
    const allLacking: number[] = [];
    const pacer = new Pacer(1);
    for (let from = 0; from < keys.length; from += KEY_STRIDE) {
      await pacer.pause();
      const { lacking = [], aging } = this.#lookUp(query, values, from, now, checked);
      for (let index = from; index < from + KEY_STRIDE; index++)
        if (values[index]) values[index] = snapshot(values[index]);
      if (aging) this.#refresh(query, aging);
      allLacking.push(...lacking);
    }
    if (allLacking.length > 0)
      return this.#complete(query, values, allLacking, now, checked, reader);
    region.hits += keys.length;
    return { outcome: 'hit', values };
  }

  #slotOf({ path, item, variant }: Key): Slot<Load<Answer>> | undefined {
    return this.#store.root.descend(path)?.slot(item, variant);
  }

  #peekInto(slot: Slot<Load<Answer>>, maxAge: number | undefined): Peeked | undefined {
    const { stamp, node } = slot;
    if (!stamp || stamp.missing) return undefined;
    const age = this.#clock.now() - stamp.loadedAt;
    if (age >= (maxAge ?? stamp.region.lifetimes.ttl)) return undefined;
    return { bytes: unpack(slot), stamp, marked: node.marks?.since(stamp.loadedAt) ?? [] };
  }

  #refresh(query: Query<Answer>, indexes: readonly number[]): void {
    if (this.#refreshes.full) return;
    const load = new Load(this.#store, query, true);
    for (const index of indexes) load.want(index, true);
    this.#refreshes.add(indexes.length, async () => {
      load.dropLostKeys((key) => this.#holds.covers(key));
      if (load.size === 0) return;
      query.region.refreshes += load.size;
      query.region.loads += load.size;
      await load.run(this.#clock.now());
    });
  }

  /** Joins the loads under way for some lacking keys, and sends one load for the others. */
  async #complete(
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
      const slot = this.#slotOf(keys[index]);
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
      const slot = this.#slotOf(query.keys[index]);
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

/** Copies a slot's value, because the slot may be refilled or emptied while its reader waits. */
function snapshot({ content, template }: Packed): Packed {
  return { content, template };
}

function isOnlyForChecked<Answer>(query: Query<Answer>, stamp: Stamp | undefined): boolean {
  return stamp?.missing ? query.checksMissing : stamp?.caution === 'check';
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
