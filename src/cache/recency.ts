import { servedLately } from './history.js';
import { NEVER } from './tree.js';
import type { Slot } from './tree.js';
import { UseOrder } from './use-order.js';

/** Entries that were never hit keep this share of the cache, to have time to prove themselves. */
const UNPROVEN_SHARE = 0.25;

/**
 * Chooses what to evict. Entries that have had a hit are kept apart from those that have not, so
 * a scan pushes out its own entries and leaves the hot ones.
 */
export class Recency<Entry extends Slot> {
  readonly #unproven = new UseOrder<Entry>();
  readonly #proven = new UseOrder<Entry>();

  get bytes(): number {
    return this.#unproven.bytes + this.#proven.bytes;
  }

  get count(): number {
    return this.#unproven.count + this.#proven.count;
  }

  /** The caller makes room first. `servedAt` says which order an entry is in. */
  add(entry: Entry, size: number): void {
    this.#orderOf(entry).add(entry, size);
  }

  remove(entry: Entry, size: number): void {
    this.#orderOf(entry).remove(entry, size);
  }

  touch(entry: Entry): void {
    this.#proven.touch(entry);
  }

  /** With `spareServed`, never an entry that was served lately. */
  victim(now: number, spareServed: boolean): Entry | undefined {
    const unproven = this.#unproven.oldest;
    if (unproven && this.#unproven.bytes > this.bytes * UNPROVEN_SHARE) return unproven;
    const proven = this.#proven.oldest;
    if (!proven || (spareServed && servedLately(proven.servedAt, now))) return unproven;
    return proven;
  }

  #orderOf(entry: Entry): UseOrder<Entry> {
    return entry.servedAt === NEVER ? this.#unproven : this.#proven;
  }
}
