import type { FastifyInstance } from 'fastify';
import type { Region } from '../cache/types.js';
import type { TableName } from '../catalog/names.js';
import { tablePath } from '../catalog/scopes.js';
import type { Parts } from '../cli/parts.js';
import { Pacer } from '../runtime/pacer.js';
import type { CachedPart, MostRead, NamedTable, TableLookup } from './api.js';
import { countField, nameField, refuseUnknown } from './fields.js';
import type { Fields } from './fields.js';
import { badRequest } from './http-error.js';
import {
  boolean,
  guarded,
  integer,
  list,
  number,
  object,
  orNull,
  STRING,
  TABLE_NAME,
  text,
} from './schema.js';

const LOOKUP_STRIDE = 20_000;

const mostReadSchema = guarded(
  'The most-read tables',
  object('From bounded counts.', {
    window_seconds: number('The period covered.'),
    tables: list(
      object('One table.', { ...TABLE_NAME, reads: integer('Lookups of the table itself.') }),
      'Most read first.',
    ),
  }),
  { querystring: object('', {}, { limit: integer('From 1 to 1000; 20 if left out.') }) },
);

const { catalog_name, ...schemaAndTable } = TABLE_NAME;
const lookupSchema = guarded(
  'What is cached of one table, and how old it is',
  object('It asks nothing of the metastore.', {
    ...TABLE_NAME,
    excluded: boolean('Whether cache.exclude covers the table.'),
    partition_columns: orNull(list(STRING, 'Null if the cache has not seen them.')),
    cached: list(
      object('The entries in one cache, of all users.', {
        cache: text('Its name.'),
        entries: integer('All entries.'),
        not_found: integer('Those that say "not found".'),
        expired: integer('Those past their TTL.'),
        newest_age_seconds: number('From the start of its load.'),
        oldest_age_seconds: number('From the start of its load.'),
        ttl_seconds: number('Of this cache.'),
      }),
      'Empty if nothing is cached.',
    ),
  }),
  { querystring: object('', schemaAndTable, { catalog_name }) },
);

function named({ catalog, database, table }: TableName): NamedTable {
  return { catalog_name: catalog, schema_name: database, table_name: table };
}

async function cachedParts(
  name: TableName,
  { cache, policy, clock }: Parts,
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

export function addTableRoutes(admin: FastifyInstance, parts: Parts): void {
  const { workload, policy, invalidator } = parts;

  admin.get<{ Querystring: Fields }>(
    '/v1/tables',
    { schema: mostReadSchema },
    ({ query }): MostRead => {
      refuseUnknown(query, ['limit']);
      const tables = workload.mostRead(countField(query, 'limit', 1000) ?? 20);
      return {
        window_seconds: workload.windowSeconds,
        tables: tables.map(({ name, reads }) => ({ ...named(name), reads })),
      };
    },
  );

  admin.get<{ Querystring: Fields }>(
    '/v1/table',
    { schema: lookupSchema },
    async ({ query }): Promise<TableLookup> => {
      refuseUnknown(query, Object.keys(TABLE_NAME));
      const [database, table] = [nameField(query, 'schema_name'), nameField(query, 'table_name')];
      if (!database || !table) throw badRequest('schema_name and table_name are both needed');
      const name = {
        catalog: nameField(query, 'catalog_name') ?? policy.defaultCatalog,
        database,
        table,
      };
      return {
        ...named(name),
        excluded: policy.exclusions.covers(database, table),
        partition_columns: invalidator.columnsOf(name) ?? null,
        cached: await cachedParts(name, parts),
      };
    },
  );
}
