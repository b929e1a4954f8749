import { METHODS } from '../hive/methods/index.js';
import { counters } from '../runtime/counters.js';
import { OUTCOMES } from '../transport/response.js';
import type { Outcome } from '../transport/response.js';

/** Stands for every method that the method table lacks, so that clients cannot make up labels. */
const UNKNOWN = 'unknown';

export interface CallTotals {
  /** Without those that the proxy answers itself, such as `set_ugi`. */
  readonly calls: number;
  /** Those that never reached the metastore, because they were answered from memory. */
  readonly saved: number;
}

/** Clients' calls by method and outcome. */
export class CallCounts {
  readonly #byMethod = new Map<string, Record<Outcome, number>>();

  count(method: string, outcome: Outcome): void {
    (this.#byMethod.get(method) ?? this.#add(METHODS.has(method) ? method : UNKNOWN))[outcome]++;
  }

  /** Only what has happened, most often first. */
  list(): { method: string; outcome: Outcome; calls: number }[] {
    return [...this.#byMethod]
      .flatMap(([method, counts]) =>
        OUTCOMES.map((outcome) => ({ method, outcome, calls: counts[outcome] })),
      )
      .filter(({ calls }) => calls > 0)
      .sort((a, b) => b.calls - a.calls);
  }

  totals(): CallTotals {
    let [calls, saved] = [0, 0];
    for (const counts of this.#byMethod.values()) {
      calls += OUTCOMES.reduce((sum, outcome) => sum + counts[outcome], -counts.local);
      saved += counts.hit + counts.stale;
    }
    return { calls, saved };
  }

  #add(method: string): Record<Outcome, number> {
    const counts = this.#byMethod.get(method) ?? counters(OUTCOMES);
    this.#byMethod.set(method, counts);
    return counts;
  }
}

export function savedShare({ calls, saved }: CallTotals): number | null {
  return calls > 0 ? saved / calls : null;
}
