import type { Obstacle } from '../advice/advice.js';
import { savedShare } from '../metrics/call-counts.js';
import { BYPASS_REASONS } from '../read/decision.js';
import type { BypassReason } from '../read/decision.js';
import type { Bypass, Calls } from './api.js';
import type { History } from './history.js';
import { remedyFor } from './remedies.js';
import type { AdminView } from './view.js';

/** A reason dominates if it has this share of the reads that reached the metastore, and this of all reads. */
const DOMINANT = { ofRelayed: 0.5, ofAll: 0.1, leastCalls: 5 };

export function describeBypass(reason: BypassReason, view: AdminView): Omit<Bypass, 'calls'> {
  return {
    reason,
    meaning: BYPASS_REASONS[reason].replaceAll('`', ''),
    remedy: remedyFor(reason, view),
  };
}

/** The reasons that have occurred, most frequent first. Without `before`, since the start. */
export function bypassesOf(view: AdminView, before?: Record<BypassReason, number>): Bypass[] {
  return (Object.keys(BYPASS_REASONS) as BypassReason[])
    .map((reason) => ({ reason, calls: view.reads.bypasses[reason] - (before?.[reason] ?? 0) }))
    .filter(({ calls }) => calls > 0)
    .sort((a, b) => b.calls - a.calls)
    .map(({ reason, calls }) => ({ ...describeBypass(reason, view), calls }));
}

/** It looks only as far back as the history does, so that a cause that was mended stops being named. */
export function obstacleOf(view: AdminView, history: History): Obstacle | null {
  const [then, now] = [history.oldest, history.now()];
  const first = bypassesOf(view, then.bypasses).at(0);
  const relayed = now.relayedReads - then.relayedReads;
  const all = relayed + now.savedCalls - then.savedCalls;
  const { ofRelayed, ofAll, leastCalls } = DOMINANT;
  if (!first || first.calls < Math.max(leastCalls, relayed * ofRelayed, all * ofAll)) return null;
  return { ...first, share_of_reads: Math.min(first.calls / all, 1) };
}

export function callsOf(view: AdminView, history: History): Calls {
  const totals = view.callCounts.totals();
  return {
    ...totals,
    saved_share: savedShare(totals),
    obstacle: obstacleOf(view, history),
    bypasses: bypassesOf(view),
    methods: view.callCounts.list(),
  };
}
