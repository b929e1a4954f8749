import type { Clock } from '../runtime/clock.js';
import { Pacer } from '../runtime/pacer.js';
import { Load } from './load.js';
import { KEY_STRIDE, Misses } from './misses.js';
import { snapshot, unpack } from './packing.js';
import type { Packed } from './packing.js';
import { RefreshQueue } from './refresh-queue.js';
import { ScopeSet } from './scope-set.js';
import { Store } from './store.js';
import type { Bounds } from './store.js';
import type { SuspectKeeper } from './suspects.js';
import type { Slot } from './tree.js';
import type { Key, Path, Query, Reader, Result, Scope, Stamp } from './types.js';

export interface CacheOptions extends Bounds {
  readonly clock: Clock;
  readonly maxRefreshes: number;
  readonly suspects: SuspectKeeper;
}

/** An entry as `peek` finds it. */
export interface Peeked {
  readonly bytes: Buffer;
  readonly stamp: Stamp;
  /** The items that have been marked since its load began. */
  readonly marked: readonly string[];
}

/** The indexes of the keys that must be loaded, and of those that are due for a refresh. */
interface LookUp {
  readonly lacking: number[] | undefined;
  readonly aging: number[] | undefined;
  /** For one of the lacking keys there is an entry or a load that only a checked read may use. */
  readonly needsCheck: boolean;
}

const SCAN_STRIDE = 2000;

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
  readonly #misses: Misses<Answer>;

  constructor(options: CacheOptions) {
    const { clock } = options;
    this.#clock = clock;
    this.#store = new Store(options, options.suspects, () => clock.now());
    this.#misses = new Misses(this.#store, this.#holds, clock);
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
    if (lacking)
      return this.#misses.complete(query, values.map(snapshot), lacking, now, checked, reader);
    region.hits += keys.length;
    return { outcome: 'hit', values };
  }

  /** An entry that was found, and is younger than `maxAge` or else its TTL. This counts as no hit. */
  peek(key: Key, maxAge?: number): Peeked | undefined {
    const slot = this.#store.slotOf(key);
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
    const idle = [...query.keys.keys()].filter(
      (index) => !this.#store.slotOf(query.keys[index])?.claim,
    );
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

  /** The items at the path that are stored as found. */
  *itemsAt(path: Path): Generator<string> {
    const node = this.#store.root.descend(path);
    for (const item of node?.items?.keys() ?? [])
      if (node?.slotsOf(item).some(({ stamp }) => stamp && !stamp.missing)) yield item;
  }

  isHeld(path: Path): boolean {
    return this.#holds.covers({ path, item: '' });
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
      return this.#misses.complete(query, values, allLacking, now, checked, reader);
    region.hits += keys.length;
    return { outcome: 'hit', values };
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
}

function isOnlyForChecked<Answer>(query: Query<Answer>, stamp: Stamp | undefined): boolean {
  return stamp?.missing ? query.checksMissing : stamp?.caution === 'check';
}
