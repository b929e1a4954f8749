import { LRUCache } from 'lru-cache';
import type { Slot } from './tree.js';

const MAX_GROUP_SIZE = 32;
/** What V8 spends on a group and its place, as measured on 64-bit Node. */
export const GROUP_BYTES = 140;

/**
 * Entries from the least to the most recently used. Those of one path that come in a row share a
 * place: with a place each, a million partitions would stall the process whenever the tables of
 * `lru-cache` are resized or collected.
 */
export class UseOrder<Entry extends Slot> {
  count = 0;
  #entryBytes = 0;
  readonly #groups = new LRUCache<Slot[], Entry[]>({
    maxSize: Number.MAX_SAFE_INTEGER,
    sizeCalculation: () => GROUP_BYTES,
  });
  #open: Entry[] = [];

  constructor() {
    // Deleting its last key makes lru-cache wipe all the room it ever had, so this one stays.
    this.#groups.set([], []);
  }

  get bytes(): number {
    return this.#entryBytes + this.#groups.calculatedSize - GROUP_BYTES;
  }

  get oldest(): Entry | undefined {
    for (const group of this.#groups.rvalues() as Iterable<Entry[]>) {
      if (group.length > 0) return group[0];
    }
    return undefined;
  }

  add(entry: Entry, size: number): void {
    const open = this.#open;
    if (open.length > 0 && open.length < MAX_GROUP_SIZE && open[0].node === entry.node) {
      open.push(entry);
    } else {
      this.#open = [entry];
    }
    entry.group = this.#open;
    this.#groups.set(this.#open, this.#open);
    this.#entryBytes += size;
    this.count++;
  }

  remove(entry: Entry, size: number): void {
    const { group } = entry;
    if (!group) return;
    group.splice(group.indexOf(entry), 1);
    if (group.length === 0) this.#groups.delete(group);
    entry.group = undefined;
    this.#entryBytes -= size;
    this.count--;
  }

  /** Its whole group counts as used. */
  touch({ group }: Entry): void {
    if (group) this.#groups.get(group);
  }
}
