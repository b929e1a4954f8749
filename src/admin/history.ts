import type { BypassReason } from '../read/decision.js';
import { every } from '../runtime/clock.js';
import type { Cancel } from '../runtime/clock.js';
import type { AdminView } from './view.js';

/** Totals since the start, at one moment. */
export interface Totals {
  readonly at: number;
  readonly hits: number;
  readonly misses: number;
  readonly savedCalls: number;
  readonly relayedReads: number;
  readonly bypasses: Record<BypassReason, number>;
}

const SAMPLE_MS = 5000;
const KEPT_SAMPLES = 720;

/** The totals of every five seconds in the last hour, oldest first. */
export class History {
  readonly samples: Totals[];
  readonly stop: Cancel;
  readonly #view: AdminView;

  constructor(view: AdminView) {
    this.#view = view;
    this.samples = [this.now()];
    this.stop = every(view.clock, SAMPLE_MS, () => {
      if (this.samples.push(this.now()) > KEPT_SAMPLES) this.samples.shift();
    });
  }

  get oldest(): Totals {
    return this.samples[0];
  }

  now(): Totals {
    const { clock, policy, callTimes, callCounts, reads } = this.#view;
    const regions = Object.values(policy.regions);
    return {
      at: clock.now(),
      hits: regions.reduce((sum, { hits }) => sum + hits, 0),
      misses: regions.reduce((sum, { misses }) => sum + misses, 0),
      savedCalls: callCounts.totals().saved,
      relayedReads: callTimes.byOutcome.miss.count + callTimes.byOutcome.bypass.count,
      bypasses: { ...reads.bypasses },
    };
  }
}
