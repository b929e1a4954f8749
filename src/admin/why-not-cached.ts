import { formatSeconds } from '../advice/text.js';
import type { Source } from '../changes/invalidator.js';
import { tablePath } from '../changes/scopes.js';
import type { TableName } from '../hive/names.js';
import type { BypassReason } from '../read/decision.js';
import { describeBypass } from './calls.js';
import type { AdminView } from './view.js';

const DROPPED_BY: Record<Source, string> = {
  write: 'a write through the proxy',
  flush: 'a flush',
  event: "a change in the metastore's event log",
  replica: 'a write or flush on another replica',
  reset: 'a reset of the whole cache',
};

/** What would keep a read of the table from the cache now, whatever the table is like. */
function standingReason(name: TableName, view: AdminView): BypassReason | undefined {
  const { policy, cache, replicas, eventLog, settings } = view;
  if (policy.regions.table.lifetimes.ttl === 0) return 'caching_off';
  if (policy.exclusions.covers(name.database, name.table)) return 'excluded';
  if (replicas?.inStep === false) return 'replicas_lost';
  if (settings['cache.freshness'] === 'strict' && eventLog?.exactness !== 'exact')
    return 'log_not_exact';
  return cache.isHeld(tablePath(name, 'table')) ? 'lease' : undefined;
}

/** For a table of which nothing is cached. */
export function whyNotCached(name: TableName, view: AdminView): string {
  const explain = (reason: BypassReason): string => {
    const { meaning, remedy } = describeBypass(reason, view);
    return `for the reason "${reason}". ${meaning} ${remedy}`;
  };
  const standing = standingReason(name, view);
  if (standing) return `Its reads bypass the cache ${explain(standing)}`;
  const event = view.lastEvents.of(name);
  if (!event) return 'No read of it has come to this replica lately. Check the names.';
  const seconds = (view.clock.now() - event.at) / 1000;
  const ago = seconds < 120 ? 'just now' : `${formatSeconds(seconds)} ago`;
  if (event.kind === 'bypassed')
    return `Its last read, ${ago}, bypassed the cache ${explain(event.reason)}`;
  if (event.kind === 'missing') return `The metastore had no such table at its last read, ${ago}.`;
  if (event.kind === 'dropped')
    return `It has not been read since ${DROPPED_BY[event.source]}, ${ago}.`;
  return `It was read ${ago}, but that read failed, or its reply was too large to keep or has been evicted.`;
}
