import { z } from 'zod';
import { BYPASS, NAMED_TABLE, OBSTACLE } from '../advice/advice.js';
import { LEASE_KINDS } from '../changes/lease-kinds.js';
import { EXACTNESS } from '../changes/log-state.js';

/*
 * What the JSON routes answer. Each schema gives the type for the route, the page and the commands,
 * and the description in /openapi.json.
 */

export const REFUSAL = z.object({ error: z.string().describe('The cause.') });

const SAMPLE = z
  .object({
    age_seconds: z.number().describe('How long ago the sample was taken.'),
    hits: z.int().describe('Items answered from memory.'),
    misses: z.int().describe('Items that waited for a load.'),
    calls_saved: z.int().describe('Calls answered without a call to the metastore.'),
  })
  .describe('Totals since the start.');

export const STATUS = z
  .object({
    version: z.string().describe('The release.'),
    memory: z.object({
      cached_bytes: z.number().describe('Counted against the limit.'),
      limit_bytes: z.number().describe('cache.max-memory.'),
      resident_bytes: z.number().describe('Of the whole process.'),
      entries: z.int().describe('Entries held.'),
    }),
    metastores: z
      .array(
        z.object({
          address: z.string().describe('HOST:PORT.'),
          up: z.boolean().describe('Whether the last contact succeeded.'),
          error: z.string().nullable().describe('Why not.'),
        }),
      )
      .describe('One for each URI, in the listed order.'),
    freshness: z
      .object({
        configured: z.string().describe('cache.freshness.'),
        in_force: z
          .string()
          .describe('ttl, events, strict, or bypass while every read goes to the metastore.'),
        event_log: z
          .string()
          .nullable()
          .describe('usable, empty, off, refused or unreachable; null if it is not followed.'),
        exactness: z
          .enum(EXACTNESS)
          .nullable()
          .describe('exact, or why the log is not; null if it is not followed.'),
        explanation: z.string().nullable().describe('What that means, and how to mend it.'),
        event_lag_seconds: z
          .number()
          .nullable()
          .describe('Time since the cache last reflected the whole log.'),
      })
      .describe('How outside changes are noticed.'),
    cluster: z
      .object({
        joined: z.boolean().describe('Whether it reaches Valkey.'),
        error: z.string().nullable().describe('Why not.'),
        missing: z
          .array(z.object({ name: z.string(), grace_left_seconds: z.number() }))
          .describe('Replicas that have fallen silent. While there is one, no read is a hit.'),
      })
      .nullable()
      .describe('Null without Valkey.'),
    warnings: z.array(z.string()).describe('What needs attention, beyond the fields here.'),
    refused_writes: z.int().describe('Since the start.'),
    history: z
      .array(SAMPLE)
      .describe('Every five seconds for the last hour, oldest first. The last one is now.'),
  })
  .describe('The state of this process.');

export const CALLS = z
  .object({
    saved_share: z.number().nullable().describe('Saved calls over calls; null before the first.'),
    calls: z.int().describe('Without those that the proxy answers itself, such as set_ugi.'),
    saved: z.int().describe('Those that never reached the metastore.'),
    obstacle: OBSTACLE,
    bypasses: z.array(BYPASS).describe('Most frequent first.'),
    methods: z
      .array(
        z.object({
          method: z.string().describe('Its name, or "unknown".'),
          outcome: z.string().describe('As in the metrics.'),
          calls: z.int().describe('How many ended that way.'),
        }),
      )
      .describe('Most frequent first.'),
  })
  .describe("Clients' calls since the start.");

export const MOST_READ = z
  .object({
    window_seconds: z.number().describe('The period covered.'),
    tables: z
      .array(NAMED_TABLE.extend({ reads: z.int().describe('Lookups of the table itself.') }))
      .describe('Most read first.'),
  })
  .describe('From bounded counts.');

const CACHED_PART = z
  .object({
    cache: z.string().describe('Its name.'),
    entries: z.int().describe('All entries.'),
    not_found: z.int().describe('Those that say "not found".'),
    expired: z.int().describe('Those past their TTL.'),
    newest_age_seconds: z.number().describe('From the start of its load.'),
    oldest_age_seconds: z.number().describe('From the start of its load.'),
    ttl_seconds: z.number().describe('Of this cache.'),
  })
  .describe('The entries in one cache, of all users.');

export const TABLE_LOOKUP = NAMED_TABLE.extend({
  excluded: z.boolean().describe('Whether cache.exclude covers the table.'),
  partition_columns: z
    .array(z.string())
    .readonly()
    .nullable()
    .describe('Null if the cache has not seen them.'),
  cached: z.array(CACHED_PART).describe('Empty if nothing is cached.'),
  partition_count: z.int().describe('The partitions that are cached, and not as "not found".'),
  partitions: z.array(z.string()).describe('The names of up to 100 of them.'),
  why_not_cached: z.string().nullable().describe('Null if something is.'),
}).describe('It asks nothing of the metastore.');

export const FLUSH_ANSWER = z
  .object({
    flushed: z.int().describe('Entries dropped on this replica.'),
    warning: z.string().optional().describe('Set if nothing matched.'),
  })
  .describe('The flush is done.');

export const LEASE = z
  .object({
    id: z.string().describe('The same on every replica.'),
    kind: z.enum(LEASE_KINDS).describe('A write under way, a write of unknown outcome, or a lock.'),
    scopes: z.array(z.string()).describe('What it keeps out of the cache.'),
    lock_id: z.number().nullable().describe("The metastore's id of the lock."),
    on_this_replica: z.boolean().describe('Whether this replica began or last renewed it.'),
    age_seconds: z.number().describe('Since this replica learned of it.'),
    expires_in_seconds: z
      .number()
      .nullable()
      .describe('Unless it is renewed. Null while this replica awaits the reply to its write.'),
  })
  .describe('One lease.');

export const LEASES = z
  .object({ leases: z.array(LEASE).describe('Oldest first.') })
  .describe('Of all replicas.');

export type LeaseEntry = z.infer<typeof LEASE>;
export type Sample = z.infer<typeof SAMPLE>;
export type Status = z.infer<typeof STATUS>;
export type MostRead = z.infer<typeof MOST_READ>;
export type CachedPart = z.infer<typeof CACHED_PART>;
export type TableLookup = z.infer<typeof TABLE_LOOKUP>;
export type FlushAnswer = z.infer<typeof FLUSH_ANSWER>;
export type Calls = z.infer<typeof CALLS>;
export type Bypass = z.infer<typeof BYPASS>;
