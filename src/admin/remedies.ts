import { explainExactness, explainLogState, exactnessRemedy } from '../changes/log-state.js';
import { ownUser } from '../config/kerberos-settings.js';
import type { BypassReason } from '../read/decision.js';
import type { AdminView } from './view.js';

type ByLog = 'log_not_exact' | 'iceberg';

const NONE = 'Such reads are never safe to cache, so there is nothing to do.';

const REMEDIES: Record<Exclude<BypassReason, ByLog>, string> = {
  caching_off: 'Raise hive.metastore-cache-ttl, or the TTL of that cache.',
  excluded: 'Narrow cache.exclude.',
  request_option: NONE,
  unrecognized: NONE,
  too_large: 'Have the client ask for fewer objects in one call.',
  unlogged: 'Use cache.freshness=events, if these may be as old as their TTL.',
  check_failed: 'The metastore is slow or down: run hms-cache check.',
  unguarded: 'Use cache.freshness=strict.',
  replicas_lost: 'Restore Valkey, or restart or stop the silent replica.',
  memory: 'Raise thrift.max-buffered-size.',
  lease: 'Run hms-cache leases, to see which write or lock it is.',
  materialized_view: NONE,
  schema_file:
    'For an Avro table, use avro.schema.literal. For any other, have the client read the table first.',
  privileges: NONE,
};

/** The state of the event log in words, and how to mend it. Null if it is not followed. */
export function explainLog({ eventLog, settings }: AdminView): string | null {
  if (!eventLog?.state) return null;
  const meaning = explainLogState(eventLog.state, ownUser(settings));
  if (eventLog.state !== 'usable') return meaning;
  const { exactness } = eventLog;
  const relays = settings['cache.freshness'] === 'strict' && exactness !== 'exact';
  const consequence = relays && 'So strict sends every read to the metastore';
  return [meaning, explainExactness(exactness), consequence, exactnessRemedy(exactness)]
    .filter(Boolean)
    .join('. ');
}

/** What an operator can do about it now. */
export function remedyFor(reason: BypassReason, view: AdminView): string {
  if (reason !== 'iceberg' && reason !== 'log_not_exact') return REMEDIES[reason];
  if (reason === 'iceberg' && view.settings['cache.iceberg'] === 'off')
    return 'Set cache.iceberg=checked.';
  if (view.eventLog?.exactness === 'exact')
    return 'The event log is exact now, so these are cached again.';
  const mending =
    explainLog(view) ?? "Set cache.freshness=events, and turn on the metastore's event log";
  const instead = ' Or, if all writers go through the proxy, set cache.iceberg=trusted.';
  return `${mending}.${reason === 'iceberg' ? instead : ''}`;
}
