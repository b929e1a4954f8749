import type { Region } from '../cache/types.js';
import { LEASE_KINDS } from '../changes/lease-kinds.js';
import { EXACTNESS, LOG_STATES } from '../changes/log-state.js';
import type { MissingMember } from '../changes/membership.js';
import { formatAddress } from '../runtime/address.js';
import { VERSION } from '../runtime/version.js';
import { savedShare } from './call-counts.js';
import { hitRateOf, missRateOf, requestsOf } from './jmx.js';
import type { MetricsView } from './view.js';

type Samples = Iterable<readonly [labels: string | readonly string[], value: number]>;

export interface MetricDefinition {
  /** A name that ends in `_total` is a counter's, and any other a gauge's. */
  readonly name: string;
  readonly help: string;
  /** Their values come from a closed set or from the settings, never from a client. */
  readonly labels: readonly string[];
  /** Undefined while the feature is off. */
  read(view: MetricsView): number | Samples | undefined;
}

const MODES = ['ttl', 'events', 'strict', 'bypass'] as const;

/** The mode that reads get now. `bypass` is `strict` without an exact log, or replicas that are out of touch. */
export function modeInForce({ settings, eventLog, replicas }: MetricsView): (typeof MODES)[number] {
  const freshness = settings['cache.freshness'];
  if (replicas && !replicas.inStep) return 'bypass';
  if (freshness === 'strict') return eventLog?.exactness === 'exact' ? 'strict' : 'bypass';
  return eventLog?.state === 'usable' ? 'events' : 'ttl';
}

/** A replica that has lost Valkey cannot tell who else is missing. */
export function missingReplicas({ replicas }: MetricsView): MissingMember[] {
  return replicas?.joined ? replicas.members.missing : [];
}

function single(
  name: string,
  help: string,
  read: (view: MetricsView) => number | undefined,
): MetricDefinition {
  return { name: `hms_cache_${name}`, help, labels: [], read };
}

function labelled(
  name: string,
  label: string | readonly string[],
  help: string,
  read: (view: MetricsView) => Samples | undefined,
): MetricDefinition {
  return { name: `hms_cache_${name}`, help, labels: [label].flat(), read };
}

function byCache(name: string, help: string, read: (region: Region) => number): MetricDefinition {
  return labelled(name, 'cache', help, ({ policy }) =>
    Object.entries(policy.regions).map(([cache, region]) => [cache, read(region)]),
  );
}

function oneHot(choices: readonly string[], chosen: string | undefined): Samples {
  return choices.map((choice) => [choice, Number(choice === chosen)]);
}

export const CALL_DURATION = {
  name: 'hms_cache_call_duration_seconds',
  label: 'outcome',
  help: 'Time from the start of work on a call to its answer.',
};

/** Every metric, declared once. Each is read at the scrape, so counting costs a hit next to nothing. */
// prettier-ignore
export const METRICS: readonly MetricDefinition[] = [
  byCache('requests_total', 'Hits and misses. A batch counts once per item.', requestsOf),
  byCache('hits_total', 'Items answered from memory.', ({ hits }) => hits),
  byCache('misses_total', 'Items that had to wait for a load.', ({ misses }) => misses),
  byCache('loads_total', 'Items loaded for a miss or a refresh, failed loads included.', ({ loads }) => loads),
  byCache('hit_ratio', 'Hits over requests since the start; 1 with no requests.', hitRateOf),
  byCache('miss_ratio', 'Misses over requests since the start; 0 with no requests.', missRateOf),
  byCache('bypasses_total', 'Items that may not be cached: Iceberg, excluded, or being written. They are not requests.', ({ bypasses }) => bypasses),
  byCache('refreshes_total', 'Items reloaded in the background.', ({ refreshes }) => refreshes),
  byCache('refreshes_changed_total', 'Background reloads that found a change.', ({ changedRefreshes }) => changedRefreshes),
  byCache('stale_hits_total', 'Misses answered past the TTL because the metastore did not answer.', ({ staleHits }) => staleHits),
  byCache('evictions_total', 'Entries dropped or turned away for lack of room.', ({ evictions }) => evictions),
  byCache('entries', 'Entries held, expired ones included.', ({ entries }) => entries),
  byCache('bytes', 'Bytes of the entries, with their keys and bookkeeping.', ({ bytes }) => bytes),

  single('saved_calls_ratio', "The share of clients' calls since the start that never reached the metastore. Local ones, such as set_ugi, are left out. Absent before the first call.", ({ callCounts }) => savedShare(callCounts.totals()) ?? undefined),
  labelled('calls_total', ['method', 'outcome'], "Clients' calls. A method that Hive does not have counts as unknown. A series appears with its first call.", ({ callCounts }) => callCounts.list().map(({ method, outcome, calls }) => [[method, outcome], calls])),
  labelled('bypassed_reads_total', 'reason', 'Read calls that went to the metastore without using the cache.', ({ reads }) => Object.entries(reads.bypasses)),
  single('memory_bytes', 'Bytes counted against cache.max-memory: entries and what they share.', ({ cache }) => cache.bytes),
  single('memory_limit_bytes', 'The setting cache.max-memory.', ({ settings }) => settings['cache.max-memory']),
  single('remembered_bytes', 'Bytes of suspect copies that have left the cache, kept for a minute to check writes against.', ({ ledger }) => ledger.bytes),
  single('buffered_bytes', 'Bytes of calls and replies in flight.', ({ budget }) => budget.used),
  single('buffered_limit_bytes', 'The setting thrift.max-buffered-size.', ({ budget }) => budget.limit),
  single('messages_awaiting_memory', 'Large calls and replies that wait for their turn to be read.', ({ budget }) => budget.waiting),
  single('pending_refreshes', 'Background reloads that are running or waiting.', ({ cache }) => cache.pendingRefreshes),
  labelled('invalidations_total', 'source', 'Changes applied to the cache.', ({ invalidator }) => Object.entries(invalidator.changes)),
  labelled('invalidated_entries_total', 'source', 'Entries that those changes dropped.', ({ invalidator }) => Object.entries(invalidator.dropped)),
  single('refused_writes_total', 'Writes refused because they would have undone a change made elsewhere.', ({ callTimes }) => callTimes.byOutcome.refused.count),
  single('quarantined_writes', 'Writes of unknown outcome whose scope is still kept out of the cache.', ({ leases }) => leases.all().filter(({ kind, replica }) => kind === 'quarantine' && replica === undefined).length),
  single('carried_over_writes_total', 'Writes whose statistics were applied to a version that had changed elsewhere.', ({ guard }) => guard.carriedOver),
  labelled('leases', 'kind', 'Leases in force, those of other replicas included.', ({ leases }) => LEASE_KINDS.map((kind) => [kind, leases.all().filter((lease) => lease.kind === kind).length])),
  single('unknown_methods_total', 'Calls of unknown methods that flushed everything.', ({ writes }) => writes.unknownMethods),

  single('client_connections', 'Thrift clients connected.', ({ listener }) => listener.connections),
  labelled('client_rejections_total', 'reason', 'Client connections that the proxy closed.', ({ listener }) => listener.rejections),

  labelled('upstream_up', 'metastore', '1 if the last contact with the metastore succeeded.', ({ upstream }) => upstream.servers.all.map((server) => [formatAddress(server), Number(!server.failure)])),
  labelled('upstream_calls_total', 'kind', 'Calls sent to the metastore.', ({ upstream }) => Object.entries(upstream.calls)),
  labelled('upstream_errors_total', 'cause', 'Attempts at a call that got no answer.', ({ upstream }) => Object.entries(upstream.faults)),
  labelled('pool_connections', 'state', 'Pooled metastore connections.', ({ upstream: { pool } }) => [['busy', pool.busy], ['idle', pool.idle]]),
  single('pool_limit', 'The setting metastore.max-connections.', ({ settings }) => settings['metastore.max-connections']),
  single('pool_queued_calls', 'Calls waiting for a connection.', ({ upstream }) => upstream.pool.queued),
  single('calls_awaiting_metastore', 'Calls that are held until the metastore is back.', ({ restartWait }) => restartWait.size),
  single('pool_waits_total', 'Calls that had to wait for a connection.', ({ upstream }) => upstream.pool.waits.count),
  single('pool_wait_seconds_total', 'Time that calls waited for a connection.', ({ upstream }) => upstream.pool.waits.ms / 1000),

  labelled('freshness_mode', 'mode', '1 for the mode in force. With bypass, every read goes to the metastore.', (view) => oneHot(MODES, modeInForce(view))),
  labelled('event_log_state', 'state', '1 for the state of the event log. Absent with cache.freshness=ttl.', ({ eventLog }) => eventLog && oneHot(LOG_STATES, eventLog.state)),
  labelled('event_log_exactness', 'state', '1 for exact, or for the reason why the event log is not. Absent with cache.freshness=ttl.', ({ eventLog }) => eventLog && oneHot(EXACTNESS, eventLog.exactness)),
  single('event_lag_seconds', 'Time since the cache was last known to reflect the whole event log. Absent until it first has.', ({ eventLog }) => eventLog?.lagMs === undefined ? undefined : eventLog.lagMs / 1000),
  single('events_applied_total', 'Events turned into invalidations.', ({ eventLog }) => eventLog?.applied ?? 0),
  single('event_gaps_total', 'Times that part of the event log was skipped and everything flushed.', ({ eventLog }) => eventLog?.gaps ?? 0),
  single('cluster_joined', '1 while this replica is in step with the Valkey stream. Absent without Valkey.', ({ replicas }) => replicas && Number(replicas.joined)),
  single('cluster_gaps_total', 'Times that this replica missed messages from the others.', ({ replicas }) => replicas?.gaps ?? 0),
  single('cluster_missing_replicas', 'Replicas that have fallen silent. While there is one, no read is a hit. Absent without Valkey.', (view) => view.replicas && missingReplicas(view).length),
  single('cluster_unanswered_guards_total', 'Guarded writes that went ahead without the suspect copies of some replica.', ({ peers }) => peers?.unanswered ?? 0),
  single('dropped_log_lines_total', 'Log lines that standard output did not take.', ({ logOutput }) => logOutput?.dropped ?? 0),
  single('dropped_audit_lines_total', 'Lines that the audit file did not take.', ({ audit }) => audit?.dropped ?? 0),
  labelled('build_info', 'version', 'Always 1.', () => [[VERSION, 1]]),
];
