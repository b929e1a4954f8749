import { LRUCache } from 'lru-cache';
import { servedLately } from './history.js';
import { NEVER } from './tree.js';
import type { Slot } from './tree.js';

/** Entries that were never hit keep this share of the cache, to have time to prove themselves. */
const UNPROVEN_SHARE = 0.25;

/**
 * Chooses what to evict. Entries that have had a hit are kept apart from those that have not, so
 * a scan pushes out its own entries and leaves the hot ones.
 */
export class Recency<Entry extends Slot> {
  readonly #unproven: LRUCache<Entry, Entry>;
  readonly #proven: LRUCache<Entry, Entry>;

  constructor(maxBytes: number) {
    this.#unproven = new LRUCache({ maxSize: maxBytes });
    this.#proven = new LRUCache({ maxSize: maxBytes });
  }

  get bytes(): number {
    return this.#unproven.calculatedSize + this.#proven.calculatedSize;
  }

  get count(): number {
    return this.#unproven.size + this.#proven.size;
  }

  /** The caller makes room first. `servedAt` says which list an entry is in. */
  add(entry: Entry, size: number): void {
    this.#listOf(entry).set(entry, entry, { size });
  }

  remove(entry: Entry): void {
    this.#listOf(entry).delete(entry);
  }

  touch(entry: Entry): void {
    this.#proven.get(entry);
  }

  /** With `spareServed`, never an entry that was served lately. */
  victim(now: number, spareServed: boolean): Entry | undefined {
    const unproven = oldest(this.#unproven);
    if (unproven && this.#unproven.calculatedSize > this.bytes * UNPROVEN_SHARE) return unproven;
    const proven = oldest(this.#proven);
    if (!proven || (spareServed && servedLately(proven.servedAt, now))) return unproven;
    return proven;
  }

  #listOf(entry: Entry): LRUCache<Entry, Entry> {
    return entry.servedAt === NEVER ? this.#unproven : this.#proven;
  }
}

function oldest<Entry extends Slot>(list: LRUCache<Entry, Entry>): Entry | undefined {
  for (const entry of list.rkeys()) return entry;
  return undefined;
}
