import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { missingReplicas, modeInForce } from '../metrics/definitions.js';
import { jmxRow } from '../metrics/jmx.js';
import { realSchemaWarning } from '../read/sql/real-schema.js';
import { formatAddress } from '../runtime/address.js';
import { trueWithin } from '../runtime/clock.js';
import { VERSION } from '../runtime/version.js';
import { CALLS, STATUS } from './api.js';
import type { Sample, Status } from './api.js';
import { callsOf } from './calls.js';
import type { History } from './history.js';
import { addJsonRoute } from './json-route.js';
import { explainLog } from './remedies.js';
import type { AdminView } from './view.js';

/** The page asks often, so that a metastore which nothing else calls is soon seen to be down. */
const QUIET_MS = 5000;
const CHECK_DEADLINE_MS = 1000;

function statusOf(view: AdminView, history: Sample[]): Status {
  const { cache, policy, upstream, eventLog, replicas } = view;
  const state = eventLog?.state;
  return {
    version: VERSION,
    memory: {
      cached_bytes: cache.bytes,
      limit_bytes: view.settings['cache.max-memory'],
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
      configured: view.settings['cache.freshness'],
      in_force: modeInForce(view),
      event_log: state ?? null,
      exactness: eventLog?.exactness ?? null,
      explanation: explainLog(view),
      event_lag_seconds: eventLog?.lagMs === undefined ? null : eventLog.lagMs / 1000,
    },
    cluster: replicas
      ? {
          joined: replicas.joined,
          error: replicas.failure ?? null,
          missing: missingReplicas(view).map(({ name, graceLeftMs }) => ({
            name,
            grace_left_seconds: Math.round(graceLeftMs / 1000),
          })),
        }
      : null,
    warnings: view.realSchema?.exists ? [realSchemaWarning(view.settings['sql.schema'] ?? '')] : [],
    refused_writes: view.callTimes.byOutcome.refused.count,
    history,
  };
}

export function addStatusRoutes(admin: FastifyInstance, view: AdminView, history: History): void {
  const { clock, policy, liveness } = view;
  const columns = Object.keys(jmxRow(policy.regions)).map(
    (column) => [column, z.number()] as const,
  );
  addJsonRoute(admin, {
    url: '/v1/stats',
    summary: "The figures of Trino's cachinghivemetastore table",
    output: z
      .object(Object.fromEntries(columns))
      .describe("One row, with the columns of Trino's JMX table."),
    handle: () => jmxRow(policy.regions),
  });

  addJsonRoute(admin, {
    url: '/v1/status',
    summary: 'Memory, metastore health, freshness and recent totals',
    output: STATUS,
    async handle() {
      await trueWithin(
        clock,
        CHECK_DEADLINE_MS,
        liveness.checkQuietFor(QUIET_MS).then(() => true),
      );
      const samples = [...history.samples, history.now()].map(
        ({ at, hits, misses, savedCalls }) => {
          return {
            age_seconds: Math.round(clock.now() - at) / 1000,
            hits,
            misses,
            calls_saved: savedCalls,
          };
        },
      );
      return statusOf(view, samples);
    },
  });

  addJsonRoute(admin, {
    url: '/v1/calls',
    summary: 'The share of calls that never reached the metastore, and why the others did',
    output: CALLS,
    handle: () => callsOf(view, history),
  });
}
