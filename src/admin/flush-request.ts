import { EVERYTHING } from '../catalog/change.js';
import type { Change } from '../catalog/change.js';
import { displayName, normalize, splitCatalog } from '../catalog/names.js';
import type { ColumnsOf } from '../catalog/scopes.js';
import { causeOf, quoted } from '../runtime/errors.js';
import { kindOf, nameField, refuseUnknown } from './fields.js';
import type { Fields } from './fields.js';
import { badRequest } from './http-error.js';

const FIELDS = [
  'catalog_name',
  'schema_name',
  'table_name',
  'partition_columns',
  'partition_values',
  'partition_column',
  'partition_value',
];

/** A mistake never widens a flush and never passes in silence: each one throws a 400. */
export function parseFlush(
  body: string | undefined,
  defaultCatalog: string,
  columnsOf: ColumnsOf,
): Change {
  const fields = parseObject(body);
  refuseUnknown(fields, FIELDS);
  const named = nameField(fields, 'catalog_name');
  const schema = nameField(fields, 'schema_name');
  const table = nameField(fields, 'table_name');
  const spec = partitionSpec(fields);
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

function parseObject(body: string | undefined): Fields {
  if (!body?.trim()) throw badRequest('the request has no body; send {} to flush everything');
  let value: unknown;
  try {
    value = JSON.parse(body.trim());
  } catch (error) {
    throw badRequest(`the body is not JSON: ${causeOf(error)}`);
  }
  if (kindOf(value) !== 'an object')
    throw badRequest(`the body must be a JSON object, not ${kindOf(value)}`);
  // JSON.parse keeps the last of a repeated field, and would flush just that one.
  const keys = [...body.matchAll(/"(?:[^"\\]|\\.)*"(\s*:)?/g)].filter(([, colon]) => colon);
  const flat = Object.values(value as Fields).every(
    (field) => !JSON.stringify(field).includes('":'),
  );
  if (flat && keys.length > Object.keys(value as Fields).length)
    throw badRequest('a field is given twice');
  return value as Fields;
}

function partitionSpec(fields: Fields): { columns: string[]; values: string[] } | undefined {
  const has = (...names: string[]): boolean => names.some((name) => fields[name] !== undefined);
  const older = has('partition_column', 'partition_value');
  const newer = has('partition_columns', 'partition_values');
  if (older && newer) {
    throw badRequest(
      'use partition_columns with partition_values, or partition_column with partition_value, and do not mix them',
    );
  }
  if (!older && !newer) return undefined;
  const [columnsField, valuesField] = ['partition_column', 'partition_value'].map((name) =>
    older ? name : `${name}s`,
  );
  const columns = textList(fields, columnsField).map(normalize);
  const values = textList(fields, valuesField);
  if (columns.length !== values.length) {
    throw badRequest(
      `${columnsField} has ${columns.length} elements and ${valuesField} has ${values.length}; they must have the same length`,
    );
  }
  if (columns.includes('')) throw badRequest(`${columnsField} has an empty name`);
  if (values.includes('')) {
    throw badRequest(
      `${valuesField} has an empty value; for the null partition, send __HIVE_DEFAULT_PARTITION__`,
    );
  }
  if (new Set(columns).size < columns.length)
    throw badRequest(`${columnsField} names a column twice`);
  return { columns, values };
}

function textList(fields: Fields, field: string): string[] {
  const list = fields[field];
  if (list === undefined) throw badRequest(`${field} is missing`);
  if (!Array.isArray(list))
    throw badRequest(`${field} must be an array of strings, not ${kindOf(list)}`);
  if (list.length === 0) throw badRequest(`${field} is empty`);
  return list.map((element: unknown) => {
    if (typeof element === 'string') return element;
    throw badRequest(`${field} must hold only strings, not ${kindOf(element)}`);
  });
}
