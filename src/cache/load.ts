import { Pacer } from '../runtime/pacer.js';
import type { Store } from './store.js';
import type { Slot } from './tree.js';
import type { Key, Loaded, LoadedItem, Query, Reader, Stamp } from './types.js';

const STORE_STRIDE = 200;

/**
 * One call to the origin, for some keys of a query.
 *
 * It claims each key's slot before it is sent, and stores only into slots that it still owns:
 *
 *   load sent ── origin reads v1 ── write commits v2 ── write answered ── v1 arrives
 *
 * The write's invalidation took the slot away, so v1 is neither stored nor found by a later
 * reader to join. It answers only the readers that came before the write was answered.
 */
export class Load<Answer> {
  readonly background: boolean;
  startedAt = Infinity;
  readonly #store: Store<Load<Answer>>;
  readonly #query: Query<Answer>;
  /** The slot claimed for each wanted index. A key in a held scope has none, and is not stored. */
  readonly #wanted = new Map<number, Slot<Load<Answer>> | undefined>();
  readonly #results = new Map<Slot, LoadedItem>();
  readonly #readers: Reader[] = [];
  #stamps: readonly Stamp[] = [];
  #done: Promise<Loaded<Answer>> | undefined;

  constructor(store: Store<Load<Answer>>, query: Query<Answer>, background: boolean) {
    this.#store = store;
    this.#query = query;
    this.background = background;
  }

  get size(): number {
    return this.#wanted.size;
  }

  get form(): string | undefined {
    return this.#query.form;
  }

  get isSent(): boolean {
    return this.#done !== undefined;
  }

  get indexes(): Iterable<number> {
    return this.#wanted.keys();
  }

  want(index: number, mayStore: boolean): void {
    const slot = mayStore ? this.#store.claim(this.#query.keys[index], this) : undefined;
    this.#wanted.set(index, slot);
  }

  /** Gives up the keys that were invalidated, taken over or held while the load waited its turn. */
  dropLostKeys(isHeld: (key: Key) => boolean): void {
    for (const [index, slot] of this.#wanted) {
      if (slot?.claim === this && isHeld(this.#query.keys[index])) this.#store.release(slot);
      if (!slot || !this.#store.owns(slot, this)) this.#wanted.delete(index);
    }
  }

  /** Sends the load, or joins it if it has been sent. */
  run(now: number, reader?: Reader): Promise<Loaded<Answer>> {
    if (reader) this.#readers.push(reader);
    if (this.#done) return this.#done;
    this.startedAt = now;
    return (this.#done = this.#fetch());
  }

  /** What a caller that joined through `slot` may have, once the load is done. */
  sharedItem(slot: Slot): LoadedItem | undefined {
    const item = this.#results.get(slot);
    return item?.state === 'private' ? undefined : item;
  }

  /** Whether the slot still holds what this load found. */
  isStoredIn(slot: Slot): boolean {
    return slot.stamp?.missing === false && this.#stamps.includes(slot.stamp) && slot.node.attached;
  }

  async #fetch(): Promise<Loaded<Answer>> {
    const epoch = this.#store.epochs.begin();
    try {
      const loaded = await this.#query.load([...this.#wanted.keys()], this.#readers, this);
      if (loaded.items) await this.#keep(loaded.items, epoch);
      this.#releaseSlots();
      for (const scope of loaded.outdates ?? []) this.#store.invalidate(scope);
      return loaded;
    } catch (error) {
      this.#releaseSlots();
      throw error;
    }
  }

  async #keep(items: readonly LoadedItem[], epoch: number): Promise<void> {
    const { region, tracking, keys } = this.#query;
    const stamps: Stamp[] = (this.#stamps = []);
    const stampFor = ({ state, caution }: LoadedItem): Stamp => {
      const missing = state === 'missing';
      let stamp = stamps.find((each) => each.missing === missing && each.caution === caution);
      if (stamp) return stamp;
      const loadedAt = this.startedAt;
      stamp = { region, loadedAt, missing, tracking: missing ? undefined : tracking, caution };
      stamps.push(stamp);
      return stamp;
    };
    const pacer = new Pacer(STORE_STRIDE);
    let position = 0;
    for (const [index, slot] of this.#wanted) {
      const item = items[position++];
      if (pacer.due()) await pacer.pause();
      if (tracking) this.#store.confirmRetired(keys[index], item.bytes, epoch);
      if (!slot) continue;
      this.#results.set(slot, item);
      if (!this.#store.owns(slot, this)) continue;

      const { state, bytes, note } = item;
      const storable =
        state === 'found' || (state === 'missing' && region.lifetimes.missingTtl > 0);
      if (note) slot.node.note = note;
      const changed = storable
        ? this.#store.fill(slot, stampFor(item), bytes, epoch)
        : this.#store.remove(slot) > 0;
      if (changed && this.background) region.changedRefreshes++;
    }
  }

  #releaseSlots(): void {
    for (const slot of this.#wanted.values()) {
      if (slot?.claim === this) this.#store.release(slot);
    }
  }
}
