import type { ReadPlan } from './plans/plan.js';

/** Why a read went to the metastore without using the cache. Logs, metrics and docs use these words. */
export const BYPASS_REASONS = {
  caching_off: 'The TTL of its cache is 0.',
  excluded: '`cache.exclude` covers it.',
  request_option:
    'It sets an option, such as `validWriteIdList`, that ties the answer to one caller.',
  unrecognized: 'It leaves out a name, or is a batch of tables that cannot be split.',
  too_large: 'Its arguments or names are too large for a key.',
  unlogged: 'In `strict`: its answer can change without an event.',
  log_not_exact: 'It needs a check, and the event log is not usable or not exact.',
  check_failed: 'It needs a check, and that failed or took over a second.',
  unguarded: 'Outside `strict`: the reply holds partition specs, which the guard cannot compare.',
  replicas_lost: 'This replica cannot reach Valkey, or has not heard lately from another replica.',
  memory: 'It is large, and `thrift.max-buffered-size` has little room left.',
  lease: 'A write, a quarantine or a lock covers it.',
  iceberg:
    'The reply shows an Iceberg table, and `cache.iceberg` is `off` or the log is not exact.',
  materialized_view: 'The reply shows a materialized view.',
  schema_file:
    "It asks for a table's columns, and the table has an `avro.schema.url` or is not cached.",
  privileges: 'The reply shows the privileges of a partition.',
} as const;

export type BypassReason = keyof typeof BYPASS_REASONS;

/**
 * What is done with a read. A `cached` one is answered from memory if it can be. A `checked` one
 * first catches up with the metastore's event log, so that its hit equals a direct read.
 */
export type Decision =
  | { readonly kind: 'cached' | 'checked'; readonly plan: ReadPlan }
  | { readonly kind: 'bypass'; readonly reason: BypassReason };
