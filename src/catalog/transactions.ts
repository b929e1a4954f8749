import { LRUCache } from 'lru-cache';
import type { Change } from './change.js';

const MAX_BYTES = 8 << 20;

/** The tables that recent transactions took write ids for. A commit carries only its id. */
export class Transactions {
  readonly #changes = new LRUCache<number, readonly Change[]>({
    maxSize: MAX_BYTES,
    sizeCalculation: (changes) => 200 + JSON.stringify(changes).length,
  });

  add(id: number, changes: readonly Change[]): void {
    this.#changes.set(id, [...this.of(id), ...changes]);
  }

  of(id: number): readonly Change[] {
    return this.#changes.get(id) ?? [];
  }
}
