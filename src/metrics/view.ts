import type { Cache } from '../cache/cache.js';
import type { EventLog } from '../changes/event-log.js';
import type { Invalidator } from '../changes/invalidator.js';
import type { Replicas } from '../changes/replicas.js';
import type { Settings } from '../config/settings.js';
import type { ReadPath } from '../read/read-path.js';
import type { ReadPolicy } from '../read/read-policy.js';
import type { Budget } from '../runtime/budget.js';
import type { Listener } from '../transport/listener.js';
import type { RestartWait } from '../upstream/restart-wait.js';
import type { Upstream } from '../upstream/upstream.js';
import type { Guard } from '../write/guard/guard.js';
import type { Ledger } from '../write/guard/ledger.js';
import type { Peers } from '../write/guard/peers.js';
import type { Leases } from '../write/leases.js';
import type { WritePath } from '../write/write-path.js';
import type { CallCounts } from './call-counts.js';
import type { CallTimes } from './call-times.js';

/** All that metrics may see of the running proxy. `app/` provides it. */
export interface MetricsView {
  /** As they were at the start. */
  readonly settings: Settings;
  readonly policy: Pick<ReadPolicy, 'regions'>;
  readonly cache: Pick<Cache<unknown>, 'bytes' | 'pendingRefreshes'>;
  readonly invalidator: Pick<Invalidator, 'changes' | 'dropped'>;
  readonly upstream: Pick<Upstream, 'servers' | 'pool' | 'calls' | 'faults'>;
  readonly eventLog:
    Pick<EventLog, 'state' | 'exactness' | 'lagMs' | 'applied' | 'gaps'> | undefined;
  readonly replicas: Pick<Replicas, 'joined' | 'inStep' | 'gaps' | 'members'> | undefined;
  readonly leases: Pick<Leases, 'all'>;
  readonly ledger: Pick<Ledger, 'bytes'>;
  readonly peers: Pick<Peers, 'unanswered'> | undefined;
  readonly budget: Pick<Budget, 'used' | 'limit' | 'waiting'>;
  readonly restartWait: Pick<RestartWait, 'size'>;
  readonly logOutput: { readonly dropped: number } | undefined;
  readonly audit: { readonly dropped: number } | undefined;
  readonly guard: Pick<Guard, 'carriedOver'>;
  readonly reads: Pick<ReadPath, 'bypasses'>;
  readonly writes: Pick<WritePath, 'unknownMethods'>;
  readonly listener: Pick<Listener, 'connections' | 'rejections'>;
  readonly callTimes: CallTimes;
  readonly callCounts: Pick<CallCounts, 'list' | 'totals'>;
}
