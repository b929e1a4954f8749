import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import type { NamedTable } from '../advice/advice.js';
import type { Region } from '../cache/types.js';
import { tablePath } from '../changes/scopes.js';
import { splitCatalog } from '../hive/names.js';
import type { TableName } from '../hive/names.js';
import { escapeValue } from '../hive/partition-names.js';
import { Pacer } from '../runtime/pacer.js';
import { MOST_READ, TABLE_LOOKUP } from './api.js';
import type { CachedPart, TableLookup } from './api.js';
import { countUpTo, NAME } from './input.js';
import { addJsonRoute } from './json-route.js';
import type { AdminView } from './view.js';
import { whyNotCached } from './why-not-cached.js';

const LOOKUP_STRIDE = 20_000;
const NAMED_PARTITIONS = 100;

function named({ catalog, database, table }: TableName): NamedTable {
  return { catalog_name: catalog, schema_name: database, table_name: table };
}

async function cachedParts(
  name: TableName,
  { cache, policy, clock }: AdminView,
): Promise<CachedPart[]> {
  const parts = new Map<Region, CachedPart>();
  const names = new Map(Object.entries(policy.regions).map(([label, region]) => [region, label]));
  const pacer = new Pacer(LOOKUP_STRIDE);
  const now = clock.now();
  for (const section of [undefined, 'privileges', 'constraints'] as const) {
    for (const { region, loadedAt, missing } of cache.stampsAt(tablePath(name, section))) {
      const { ttl, missingTtl } = region.lifetimes;
      const age = Math.max(Math.round(now - loadedAt), 0) / 1000;
      const part = parts.get(region) ?? {
        cache: names.get(region) ?? '',
        ...{ entries: 0, not_found: 0, expired: 0 },
        ...{ newest_age_seconds: age, oldest_age_seconds: age, ttl_seconds: ttl / 1000 },
      };
      parts.set(region, part);
      part.entries++;
      if (missing) part.not_found++;
      if (now - loadedAt >= (missing ? missingTtl : ttl)) part.expired++;
      part.newest_age_seconds = Math.min(part.newest_age_seconds, age);
      part.oldest_age_seconds = Math.max(part.oldest_age_seconds, age);
      if (pacer.due()) await pacer.pause();
    }
  }
  return [...parts.values()];
}

/** A partition's id has its escaped values, with slashes between. */
async function cachedPartitions(
  name: TableName,
  { cache, invalidator }: AdminView,
): Promise<Pick<TableLookup, 'partitions' | 'partition_count'>> {
  const columns = invalidator.columnsOf(name)?.map((column) => `${escapeValue(column)}=`) ?? [];
  const partitions: string[] = [];
  const pacer = new Pacer(LOOKUP_STRIDE);
  let count = 0;
  for (const id of cache.itemsAt(tablePath(name, 'partitions'))) {
    if (count++ < NAMED_PARTITIONS)
      partitions.push(
        id
          .split('/')
          .map((value, at) => (columns[at] ?? '') + value)
          .join('/'),
      );
    if (pacer.due()) await pacer.pause();
  }
  return { partition_count: count, partitions: partitions.sort() };
}

export function addTableRoutes(admin: FastifyInstance, view: AdminView): void {
  const { workload, policy, invalidator } = view;

  addJsonRoute(admin, {
    url: '/v1/tables',
    summary: 'The most-read tables',
    input: z.object({ limit: countUpTo(1000).default(20).describe('How many, from 1 to 1000.') }),
    output: MOST_READ,
    handle: ({ limit }) => ({
      window_seconds: workload.windowSeconds,
      tables: workload.mostRead(limit).map(({ name, reads }) => ({ ...named(name), reads })),
    }),
  });

  addJsonRoute(admin, {
    url: '/v1/table',
    summary: 'What is cached of one table, and how old it is',
    input: z.object({
      schema_name: NAME.describe('The schema.'),
      table_name: NAME.describe('The table.'),
      catalog_name: NAME.optional().describe('The Hive catalog, if not the default one.'),
    }),
    output: TABLE_LOOKUP,
    async handle({ catalog_name: catalog, schema_name: schema, table_name: table }) {
      const { catalog: prefix, database } = splitCatalog(schema);
      const name = { catalog: (prefix || catalog) ?? policy.defaultCatalog, database, table };
      const cached = await cachedParts(name, view);
      return {
        ...named(name),
        excluded: policy.exclusions.covers(database, table),
        partition_columns: invalidator.columnsOf(name) ?? null,
        cached,
        ...(await cachedPartitions(name, view)),
        why_not_cached: cached.length > 0 ? null : whyNotCached(name, view),
      };
    },
  });
}
