import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { explainExactness, explainLogState } from '../changes/log-state.js';
import { ownUser } from '../config/kerberos-settings.js';
import { missingReplicas, modeInForce } from '../metrics/definitions.js';
import { jmxRow } from '../metrics/jmx.js';
import { formatAddress } from '../runtime/address.js';
import { every } from '../runtime/clock.js';
import { VERSION } from '../runtime/version.js';
import { STATUS } from './api.js';
import type { Sample, Status } from './api.js';
import { addJsonRoute } from './json-route.js';
import type { AdminView } from './view.js';

const SAMPLE_MS = 5000;
const KEPT_SAMPLES = 720;

function explanationOf({ eventLog, settings }: AdminView): string | null {
  if (!eventLog?.state) return null;
  const meaning = explainLogState(eventLog.state, ownUser(settings));
  if (eventLog.state !== 'usable') return meaning;
  const relays = settings['cache.freshness'] === 'strict' && eventLog.exactness !== 'exact';
  return `${meaning}. ${explainExactness(eventLog.exactness)}${relays ? '. So strict sends every read to the metastore' : ''}`;
}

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
      explanation: explanationOf(view),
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
    refused_writes: view.callTimes.byOutcome.refused.count,
    history,
  };
}

export function addStatusRoutes(admin: FastifyInstance, view: AdminView): void {
  const { clock, policy, callTimes } = view;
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
    handle() {
      const history = [...samples, sample()].map(({ at, ...totals }) => {
        return { age_seconds: Math.round(clock.now() - at) / 1000, ...totals };
      });
      return statusOf(view, history);
    },
  });
}
