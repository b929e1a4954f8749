import { LRUCache } from 'lru-cache';
import { NEVER } from './tree.js';
import type { Slot } from './tree.js';

/*
 * Chooses which entry goes when the cache is full.
 *
 * Entries that have had a hit are kept in one list, and those that have not in another, each from
 * the least to the most recently used. Victims come from the second list while it holds over a
 * quarter of the bytes. So a scan pushes out its own entries and leaves the hot ones.
 *
 * Entries of one path that arrive in a row share a place in a list, as a group of up to 32. With
 * a place each, a million partitions would stall the process whenever a list is resized or
 * collected. A group is used and evicted together. A hit moves its entry to a new group, at most
 * once a minute, so that one hot partition does not keep 31 cold ones in memory.
 */

const NEVER_HIT_SHARE = 0.25;
const MAX_GROUP_SIZE = 32;
/** What V8 spends on a group and its place, as measured on 64-bit Node. */
export const GROUP_BYTES = 140;

export class Eviction<Entry extends Slot> {
  readonly #neverHit = new UseOrder<Entry>();
  readonly #hit = new UseOrder<Entry>();
  readonly #sizeOf: (entry: Entry) => number;

  constructor(sizeOf: (entry: Entry) => number) {
    this.#sizeOf = sizeOf;
  }

  get bytes(): number {
    return this.#neverHit.bytes + this.#hit.bytes;
  }

  get count(): number {
    return this.#neverHit.count + this.#hit.count;
  }

  get victim(): Entry | undefined {
    const spareNewcomers = this.#neverHit.bytes <= this.bytes * NEVER_HIT_SHARE;
    return (spareNewcomers ? this.#hit.oldest : undefined) ?? this.#neverHit.oldest;
  }

  add(entry: Entry): void {
    this.#listOf(entry).add(entry, this.#sizeOf(entry));
  }

  remove(entry: Entry): void {
    this.#listOf(entry).remove(entry, this.#sizeOf(entry));
  }

  /** A new group can take the cache slightly over its limit. The next store evicts for it. */
  noteHit(entry: Entry, second: number): void {
    const firstThisMinute = entry.hitSecond < second - (second % 60);
    if (firstThisMinute) this.remove(entry);
    entry.hitSecond = second;
    if (firstThisMinute) this.add(entry);
    else this.#hit.touch(entry);
  }

  #listOf(entry: Entry): UseOrder<Entry> {
    return entry.hitSecond === NEVER ? this.#neverHit : this.#hit;
  }
}

class UseOrder<Entry extends Slot> {
  count = 0;
  #entryBytes = 0;
  readonly #groups = new LRUCache<Slot[], Entry[]>({
    maxSize: Number.MAX_SAFE_INTEGER,
    sizeCalculation: () => GROUP_BYTES,
  });
  #newest: Entry[] = [];

  constructor() {
    // When its last key is deleted, lru-cache clears every slot that it ever had. This key prevents that.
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
    const newest = this.#newest;
    if (newest.length > 0 && newest.length < MAX_GROUP_SIZE && newest[0].node === entry.node) {
      newest.push(entry);
    } else {
      this.#newest = [entry];
    }
    entry.group = this.#newest;
    this.#groups.set(this.#newest, this.#newest);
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

  /** Marks the entry as recently used, and with it the rest of its group. */
  touch({ group }: Entry): void {
    if (group) this.#groups.get(group);
  }
}
