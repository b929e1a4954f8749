import type { Logger } from 'pino';
import type { Workload } from '../advice/workload.js';
import type { Cache } from '../cache/cache.js';
import type { Invalidator } from '../changes/invalidator.js';
import type { Replicas } from '../changes/replicas.js';
import type { MetricsView } from '../metrics/view.js';
import type { LastEvents } from '../read/last-events.js';
import type { ReadPolicy } from '../read/read-policy.js';
import type { RealSchema } from '../read/sql/real-schema.js';
import type { Clock } from '../runtime/clock.js';
import type { Liveness } from '../upstream/liveness.js';
import type { Leases } from '../write/leases.js';

/** All that the admin routes may see of the running proxy, and do to it. `app/` provides it. */
export type AdminView = MetricsView & {
  readonly clock: Clock;
  readonly log: Logger;
  readonly policy: Pick<ReadPolicy, 'defaultCatalog' | 'exclusions' | 'regions'>;
  readonly cache: Pick<Cache<unknown>, 'stampsAt' | 'itemsAt' | 'isHeld'>;
  readonly invalidator: Pick<Invalidator, 'apply' | 'columnsOf'>;
  readonly replicas: Pick<Replicas, 'announceFlush' | 'failure'> | undefined;
  readonly leases: Pick<Leases, 'catchUp' | 'end'>;
  readonly workload: Workload;
  readonly liveness: Liveness;
  readonly lastEvents: Pick<LastEvents, 'of'>;
  readonly realSchema: Pick<RealSchema, 'exists'> | undefined;
};
