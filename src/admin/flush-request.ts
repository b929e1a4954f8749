import { z } from 'zod';
import { EVERYTHING } from '../changes/change.js';
import type { Change } from '../changes/change.js';
import type { ColumnsOf } from '../changes/scopes.js';
import { displayName, normalize, splitCatalog } from '../hive/names.js';
import type { PartitionSpec } from '../hive/partition-names.js';
import { quoted } from '../runtime/errors.js';
import { badRequest } from './http-error.js';
import { expecting, NAME } from './input.js';

const ELEMENT = z.string(expecting('must hold only strings'));
const listOf = (element: z.ZodString): z.ZodArray<z.ZodString> =>
  z.array(element, expecting('must be an array of strings')).min(1, 'is empty');

const COLUMNS = listOf(ELEMENT.overwrite(normalize).min(1, 'has an empty name'))
  .refine((columns) => new Set(columns).size === columns.length, 'names a column twice')
  .optional();
const VALUES = listOf(
  ELEMENT.min(1, 'has an empty value; for the null partition, send __HIVE_DEFAULT_PARTITION__'),
).optional();

const PLAIN_NAME = NAME.refine(
  (name) => !name.includes('*'),
  'has a *, but patterns are not supported: to flush all in a schema, give only the schema',
).optional();

export const FLUSH_REQUEST = z
  .object({
    catalog_name: PLAIN_NAME.describe(
      "The Hive catalog, if not the default one. This is not Trino's catalog.",
    ),
    schema_name: PLAIN_NAME.describe('Alone, all in the schema.'),
    table_name: PLAIN_NAME.describe('Without a partition, all of the table.'),
    partition_columns: COLUMNS.describe(
      'In any order. A subset flushes every partition that matches.',
    ),
    partition_values: VALUES.describe('One plain, unescaped value for each column.'),
    partition_column: COLUMNS.describe('The older name of partition_columns.'),
    partition_value: VALUES.describe('The older name of partition_values.'),
  })
  .describe("The arguments of Trino's flush_metadata_cache. {} flushes everything.");

export type FlushRequest = z.output<typeof FLUSH_REQUEST>;

/** What the request flushes. Fields that do not go together are a 400, so a mistake never widens a flush. */
export function changeToFlush(
  request: FlushRequest,
  defaultCatalog: string,
  columnsOf: ColumnsOf,
): Change {
  const { catalog_name: named, schema_name: schema, table_name: table } = request;
  const spec = partitionSpec(request);
  if (spec && table === undefined) throw badRequest('a partition needs schema_name and table_name');
  if (schema === undefined) {
    if (table !== undefined) throw badRequest('table_name needs schema_name');
    return named === undefined ? EVERYTHING : { kind: 'catalog', catalog: named };
  }

  const { catalog: prefix, database } = splitCatalog(schema);
  if (database === '') throw badRequest('schema_name names no schema');
  if (prefix && named && prefix !== named)
    throw badRequest('schema_name and catalog_name name different catalogs');
  const catalog = prefix || (named ?? defaultCatalog);
  if (table === undefined) return { kind: 'database', catalog, database };
  const name = { catalog, database, table };
  if (!spec) return { kind: 'table', ...name };

  const known = columnsOf(name);
  const stray = known && spec.columns.find((column) => !known.includes(column));
  if (known && stray !== undefined) {
    const has =
      known.length > 0 ? `which has ${known.map(quoted).join(', ')}` : 'which is not partitioned';
    throw badRequest(
      `${quoted(stray)} is not a partition column of the cached table ${quoted(displayName(name))}, ${has}`,
    );
  }
  return { kind: 'matchingPartitions', ...name, ...spec };
}

function partitionSpec(request: FlushRequest): PartitionSpec | undefined {
  const older = request.partition_column ?? request.partition_value;
  const newer = request.partition_columns ?? request.partition_values;
  if (older && newer) {
    throw badRequest(
      'use partition_columns with partition_values, or partition_column with partition_value, and do not mix them',
    );
  }
  if (!older && !newer) return undefined;
  const columnsField = older ? 'partition_column' : 'partition_columns';
  const valuesField = older ? 'partition_value' : 'partition_values';
  const { [columnsField]: columns, [valuesField]: values } = request;
  if (!columns || !values) throw badRequest(`${columns ? valuesField : columnsField} is missing`);
  if (columns.length !== values.length) {
    throw badRequest(
      `${columnsField} has ${columns.length} elements and ${valuesField} has ${values.length}; they must have the same length`,
    );
  }
  return { columns, values };
}
