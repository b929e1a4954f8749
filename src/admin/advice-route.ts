import type { FastifyInstance } from 'fastify';
import { CAUSES } from '../advice/advice.js';
import { buildAdvice } from '../advice/report.js';
import type { Workload } from '../advice/workload.js';
import { countField, nameField, refuseUnknown } from './fields.js';
import type { Fields } from './fields.js';
import {
  boolean,
  choice,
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

const properties = list(STRING, "Lines for Trino's catalog file.");

const finding = object('One likely cause and its remedy.', {
  cause: choice(CAUSES, 'The kind of finding.'),
  explanation: text('What was seen, and what probably led to it.'),
  remedy: text('What to do.'),
  sql: list(STRING, 'Statements for Trino that mend the table, to be run in one session.'),
  writer_settings: list(STRING, 'Statements for the sessions that write the table.'),
});

const layout = object('One table, over the partitions that were read.', {
  ...TABLE_NAME,
  format: text('hive or iceberg.'),
  reads: integer('Lookups of the table in the window.'),
  files: number('Files.'),
  bytes: number('Their size.'),
  score: number('Reads times files.'),
  mean_file_bytes: orNull(number('Null without files.')),
  partitions: orNull(number('Null for a table without Hive partitions.')),
  files_per_partition: orNull(number('Their mean.')),
  skew: orNull(number("The largest partition's share of the bytes, from 0 to 1.")),
  findings: list(finding, 'At least one.'),
});

const schema = guarded(
  "Sizes for Trino's other caches, and table layouts that slow planning",
  object('From what the proxy saw. It reads no storage and calls no metastore.', {
    trino_release: text('The release that the properties and SQL were tried on.'),
    window_seconds: number('The period covered.'),
    coverage: object('How much of the workload the report could size.', {
      enabled: boolean('advice.enabled.'),
      tables: integer('Tables read, views aside.'),
      objects: number('Distinct partitions and unpartitioned tables read.'),
      objects_without_sizes: number(
        'Those without numFiles and totalSize. No figure includes them.',
      ),
      share_without_sizes: number('From 0 to 1.'),
      sampled: boolean('Whether some figures are scaled up from a sample of partitions.'),
      incomplete: boolean('Whether some tables or replies went uncounted, to keep memory bounded.'),
    }),
    storage_cache: object('For a cache of data on the workers.', {
      workers: integer('As asked.'),
      working_set_bytes: number('The bytes of the distinct objects read.'),
      bytes_per_worker: number('1.2 times that, over the workers.'),
      disk_bytes_per_worker: number('The disk of which that is 80%.'),
    }),
    file_status_cache: object('For directory listings.', {
      tables: list(STRING, 'Read often and changed seldom.'),
      files: number('Their files, where known.'),
      properties,
    }),
    filesystem_objects: object('Trino keeps one for each user and scheme.', {
      users: integer('Distinct users seen.'),
      schemes: list(STRING, 'Of the locations seen.'),
      needed: integer('Users times schemes.'),
      default_limit: integer('The default of hive.fs.cache.max-size.'),
      properties,
    }),
    layout: list(layout, 'Tables with a finding, highest score first; 50 at most.'),
  }),
  {
    querystring: object(
      '',
      {},
      {
        workers: integer('The number of Trino workers; 1 if left out.'),
        trino_catalog: text('The catalog in SQL for Hive tables; hive if left out.'),
      },
    ),
  },
);

export function addAdviceRoute(admin: FastifyInstance, workload: Workload): void {
  admin.get<{ Querystring: Fields }>('/v1/advice', { schema }, ({ query }) => {
    refuseUnknown(query, ['workers', 'trino_catalog']);
    const workers = countField(query, 'workers', 1_000_000) ?? 1;
    return buildAdvice(workload, workers, nameField(query, 'trino_catalog') ?? 'hive');
  });
}
