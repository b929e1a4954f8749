import type { FastifyInstance } from 'fastify';
import { explainLogState, LOG_STATES } from '../changes/log-state.js';
import type { Parts } from '../cli/parts.js';
import { modeInForce } from '../metrics/definitions.js';
import { jmxRow } from '../metrics/jmx.js';
import { every } from '../runtime/clock.js';
import { VERSION } from '../runtime/version.js';
import { formatAddress } from '../upstream/connection.js';
import type { Sample, Status } from './api.js';
import { boolean, guarded, integer, list, number, object, orNull, text } from './schema.js';

const SAMPLE_MS = 5000;
const KEPT_SAMPLES = 720;

const statusSchema = object('The state of this process.', {
  version: text('The release.'),
  memory: object('In bytes.', {
    cached_bytes: number('Counted against the limit.'),
    limit_bytes: number('cache.max-memory.'),
    resident_bytes: number('Of the whole process.'),
    entries: integer('Entries held.'),
  }),
  metastores: list(
    object('One URI.', {
      address: text('HOST:PORT.'),
      up: boolean('Whether the last contact succeeded.'),
      error: orNull(text('Why not.')),
    }),
    'In the listed order.',
  ),
  freshness: object('How outside changes are noticed.', {
    configured: text('cache.freshness.'),
    in_force: text('ttl, events, strict, or bypass while every read goes to the metastore.'),
    event_log: orNull(text(`One of ${LOG_STATES.join(', ')}; null if it is not followed.`)),
    explanation: orNull(text('What that means, and how to mend it.')),
    event_lag_seconds: orNull(number('Time since the cache last reflected the whole log.')),
  }),
  cluster: orNull(
    object('Null without Valkey.', {
      joined: boolean('Whether it is in step.'),
      error: orNull(text('Why not.')),
    }),
  ),
  refused_writes: integer('Since the start.'),
  history: list(
    object('Totals since the start.', {
      age_seconds: number('How long ago the sample was taken.'),
      hits: integer('Items answered from memory.'),
      misses: integer('Items that waited for a load.'),
      calls_saved: integer('Calls answered without a call to the metastore.'),
    }),
    'Every five seconds for the last hour, oldest first. The last one is now.',
  ),
});

function statusOf(parts: Parts, history: Sample[]): Status {
  const { cache, policy, upstream, eventLog, replicas } = parts;
  const state = eventLog?.state;
  return {
    version: VERSION,
    memory: {
      cached_bytes: cache.bytes,
      limit_bytes: parts.maxMemory,
      resident_bytes: process.memoryUsage.rss(),
      entries: Object.values(policy.regions).reduce((sum, { entries }) => sum + entries, 0),
    },
    metastores: upstream.servers.all.map((server) => {
      return {
        address: formatAddress(server),
        up: !server.failure,
        error: server.failure?.message ?? null,
      };
    }),
    freshness: {
      configured: parts.freshness,
      in_force: modeInForce(parts),
      event_log: state ?? null,
      explanation: state ? explainLogState(state, parts.username) : null,
      event_lag_seconds: eventLog?.lagMs === undefined ? null : eventLog.lagMs / 1000,
    },
    cluster: replicas ? { joined: replicas.joined, error: replicas.failure ?? null } : null,
    refused_writes: parts.callTimes.byOutcome.refused.count,
    history,
  };
}

export function addStatusRoutes(admin: FastifyInstance, parts: Parts): void {
  const { clock, policy, callTimes } = parts;
  const regions = Object.values(policy.regions);
  const sample = (): Omit<Sample, 'age_seconds'> & { at: number } => ({
    at: clock.now(),
    hits: regions.reduce((sum, { hits }) => sum + hits, 0),
    misses: regions.reduce((sum, { misses }) => sum + misses, 0),
    calls_saved: callTimes.byOutcome.hit.count,
  });
  const samples = [sample()];
  const stopSampling = every(clock, SAMPLE_MS, () => {
    if (samples.push(sample()) > KEPT_SAMPLES) samples.shift();
  });
  admin.addHook('onClose', (_, done) => {
    stopSampling();
    done();
  });

  const columns = Object.keys(jmxRow(policy.regions)).map(
    (column) => [column, { type: 'number' }] as const,
  );
  const statsSchema = object(
    "One row, with the columns of Trino's JMX table.",
    Object.fromEntries(columns),
  );
  admin.get(
    '/v1/stats',
    { schema: guarded("The figures of Trino's cachinghivemetastore table", statsSchema) },
    () => jmxRow(policy.regions),
  );

  admin.get(
    '/v1/status',
    { schema: guarded('Memory, metastore health, freshness and recent totals', statusSchema) },
    () => {
      const history = [...samples, sample()].map(({ at, ...totals }) => {
        return { age_seconds: Math.round(clock.now() - at) / 1000, ...totals };
      });
      return statusOf(parts, history);
    },
  );
}
