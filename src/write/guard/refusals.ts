import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { REMEMBER_SECONDS } from '../../cache/history.js';
import type { Clock } from '../../runtime/clock.js';
import type { Facts } from './facts.js';

/** How one object of a write would undo a change. */
export interface Conflict {
  readonly id: string;
  /** Each fact that it would put back, with the value that the metastore holds. */
  readonly undone: ReadonlyMap<string, string | undefined>;
  readonly sent: Facts;
  /** The write brings counts that no known version has, as the write of an INSERT does. */
  readonly bringsCounts: boolean;
}

interface Refusal {
  readonly at: number;
  readonly byId: Map<string, { readonly digest: string; readonly undone: readonly string[] }>;
  readAgain: boolean;
}

const MAX_REFUSED_FACTS = 100_000;

/**
 * A deliberate change back looks just like a stale one, so it is refused once. It passes when the
 * same user has read the object again and then sends the same change.
 */
export class Refusals {
  readonly #clock: Clock;
  readonly #recent = new LRUCache<string, Refusal>({
    maxSize: MAX_REFUSED_FACTS,
    sizeCalculation: ({ byId }) =>
      [...byId.values()].reduce((sum, { undone }) => sum + undone.length, 0),
  });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Cheap, because every read asks. */
  get any(): boolean {
    return this.#recent.size > 0;
  }

  add(key: string, conflicts: readonly Conflict[]): void {
    const entries = conflicts.map(({ id, sent, undone }) => {
      return [
        id,
        { digest: digestOf([...sent].sort()), undone: [...undone].map(digestOf) },
      ] as const;
    });
    this.#recent.set(key, { at: this.#clock.now(), byId: new Map(entries), readAgain: false });
  }

  noteRead(key: string): void {
    const refusal = this.#recent.peek(key);
    if (refusal) refusal.readAgain = true;
    // By now the copies that caused the oldest refusal are forgotten.
    for (const [oldestKey, { at }] of this.#recent.rentries() as Iterable<[string, Refusal]>) {
      if (this.#clock.now() - at > 2000 * REMEMBER_SECONDS) this.#recent.delete(oldestKey);
      break;
    }
  }

  /** Whether these conflicts repeat a refused change. Asking uses the refusal up. */
  pardons(key: string, conflicts: readonly Conflict[]): boolean {
    const refusal = this.#recent.peek(key);
    if (!refusal?.readAgain) return false;
    if (conflicts.length > 0) this.#recent.delete(key);
    return conflicts.every(({ id, sent, undone, bringsCounts }) => {
      const refused = refusal.byId.get(id);
      // Two INSERTs built on one stale copy send the same facts. The second is no repeat.
      if (!refused || bringsCounts) return false;
      // An outside change that the refusal did not name is news to the client.
      if (![...undone].every((fact) => refused.undone.includes(digestOf(fact)))) return false;
      // Undoing less than before shows that the write was built anew.
      return refused.digest === digestOf([...sent].sort()) || undone.size < refused.undone.length;
    });
  }

  /** The refused write has been built anew and needs no pardon, so none is left for another. */
  settle(key: string, ids: Iterable<string>): void {
    const refusal = this.#recent.peek(key);
    if (refusal?.readAgain) for (const id of ids) refusal.byId.delete(id);
  }
}

function digestOf(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('base64');
}
