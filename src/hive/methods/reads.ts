import { stepsOf } from '../../wire/struct.js';
import type { CacheName, ListShape, ObjectKind, ReadRule, Section, SelectShape } from '../rules.js';
import { DATABASE_ARGUMENT, row, TABLE_ARGUMENTS, tableRequest } from './fields.js';
import type { MethodFields, Names, Row } from './fields.js';

/** A `ReadRule` with field names in place of ids. `rules.ts` explains each member. */
interface Details extends Partial<
  Pick<ReadRule, 'cache' | 'section' | 'unlogged' | 'naming' | 'showsUnguarded' | 'readsSchemaFile'>
> {
  readonly notFound?: boolean;
  readonly shows?: readonly [object: ObjectKind, at: string];
  readonly batch?: Partial<Record<'tables' | 'partitions' | 'columns' | 'resultField', string>>;
  readonly selects?: Selects;
  readonly lists?: Pick<ListShape, 'of'> & Partial<Record<'pattern' | 'types' | 'filter', string>>;
  readonly irrelevant?: readonly string[];
  readonly notWith?: readonly string[];
  readonly withStatistics?: string;
}

type Selects = Pick<SelectShape, 'returns' | 'at'> &
  Partial<Record<'filter' | 'values' | 'name' | 'limit', string>>;

function ruleOf(
  fields: MethodFields,
  names: Names | undefined,
  details: Details & Pick<ReadRule, 'cache' | 'section'>,
): ReadRule {
  const { notFound, shows, batch, selects, lists, irrelevant, notWith, withStatistics, ...plain } =
    details;
  const id = (name: string | undefined): number | undefined => fields.id(name, names?.within);
  const itemsAt = batch?.resultField && fields.inResult(`success.${batch.resultField}`);
  return {
    kind: 'read',
    ...plain,
    target: names && fields.target(names),
    notFound: notFound ? Number(fields.inResult('NoSuchObjectException')) : undefined,
    shows: shows && { object: shows[0], at: fields.inResult(shows[1]) },
    batch: batch && {
      tables: id(batch.tables),
      partitions: id(batch.partitions),
      columns: id(batch.columns),
      resultField: itemsAt ? stepsOf(itemsAt).at(-1) : undefined,
    },
    selects: selects && {
      returns: selects.returns,
      at: fields.inResult(selects.at),
      filter: id(selects.filter),
      values: id(selects.values),
      name: id(selects.name),
      limit: id(selects.limit),
    },
    lists: lists && {
      of: lists.of,
      pattern: id(lists.pattern),
      types: id(lists.types),
      filter: id(lists.filter),
    },
    irrelevant: irrelevant?.flatMap((name) => id(name) ?? []),
    uncachedWith: notWith?.flatMap((name) => id(name) ?? []),
    withStatistics: id(withStatistics),
  };
}

type Declare = (methods: string, names?: Names, details?: Details) => Row;

function cached(cache: CacheName, section: Section, common?: Details): Declare {
  return (methods, names, details) =>
    row(methods, (fields) => ruleOf(fields, names, { cache, section, ...common, ...details }));
}

const UNLOGGED = { unlogged: true };
const database = cached('database', 'database', { notFound: true, ...UNLOGGED });
const databaseNames = cached('databasenames', 'databaseLists');
const table = cached('table', 'table');
const columns = cached('table', 'table', {
  naming: 'cutAtDot',
  readsSchemaFile: true,
  ...UNLOGGED,
});
const tableNames = cached('tablenames', 'tableNames');
const tableDetails = cached('tablenames', 'tableDetails');
const tableStatistics = cached('tablecolumnstatistics', 'tableStatistics', UNLOGGED);
const partition = cached('partition', 'partitions', { notFound: true });
const partitionList = cached('partitionfilter', 'partitionLists', { notFound: true });
const partitionStatistics = cached('partitionstatistics', 'partitionStatistics', UNLOGGED);
const privileges = cached('tableprivileges', 'privileges', UNLOGGED);
const functions = cached('functions', 'functions', UNLOGGED);
const constraints = cached('constraints', 'constraints', UNLOGGED);

const WRITE_IDS = ['validWriteIdList'];
const KEY_PATTERNS = ['includeParamKeyPattern', 'excludeParamKeyPattern'];
const ONE_PARTITION = ['partition', 'success'] as const;
const PARTITIONS = ['partition', 'success[]'] as const;
const WRAPPED_PARTITIONS = ['partition', 'success.partitions[]'] as const;
/** These matter only for a table with privileges on partitions, whose reads are never worked out. */
const AUTH = ['userName', 'groupNames'];
const BY_VALUES = { values: 'partVals' };
const BY_FILTER = { filter: 'filter' };

type Picks = Omit<Selects, 'returns' | 'at'>;

function one(shows: readonly ['partition', string], picks: Picks): Details {
  return { shows, selects: { returns: 'partition', at: shows[1], ...picks } };
}

function many(shows: readonly ['partition', string], picks?: Picks): Details {
  return { shows, selects: { returns: 'partitions', at: shows[1], limit: 'maxParts', ...picks } };
}

function namesAt(at: string, picks?: Picks): Details {
  return { selects: { returns: 'names', at, limit: 'maxParts', ...picks } };
}

const PRIVILEGED_OBJECT = tableRequest('hiveObject', { table: 'objectName' });

// prettier-ignore
export const READS: readonly Row[] = [
  databaseNames('get_all_databases', undefined, { lists: { of: 'databases' } }),
  databaseNames('get_databases', undefined, { lists: { of: 'databases', pattern: 'pattern' } }),
  database('get_database', { database: 'name' }, { shows: ['database', 'success'] }),
  database('get_database_req', { within: 'request', catalog: 'catalogName', database: 'name' }, { shows: ['database', 'success'] }),

  tableNames('get_all_tables', DATABASE_ARGUMENT, { lists: { of: 'tables' } }),
  tableNames('get_tables', DATABASE_ARGUMENT, { lists: { of: 'tables', pattern: 'pattern' } }),
  tableDetails('get_table_meta', { database: 'dbPatterns' }, { naming: 'pattern', lists: { of: 'summaries', pattern: 'tblPatterns', types: 'tblTypes' } }),
  tableDetails('get_tables_ext', { within: 'req', catalog: 'catalog', database: 'database' }),
  tableDetails('get_tables_by_type', DATABASE_ARGUMENT, { cache: 'viewnames', lists: { of: 'tables', pattern: 'pattern', types: 'tableType' } }),
  tableDetails('get_materialized_views_for_rewriting', DATABASE_ARGUMENT, { cache: 'viewnames' }),
  tableDetails('get_table_names_by_filter', DATABASE_ARGUMENT, { cache: 'tablewithparameter', lists: { of: 'tables', filter: 'filter' } }),

  table('get_table', TABLE_ARGUMENTS, { notFound: true, shows: ['table', 'success'] }),
  table('get_table_req', tableRequest('req'), { notFound: true, shows: ['table', 'success.table'], withStatistics: 'getColumnStats', notWith: WRITE_IDS }),
  table('get_table_objects_by_name', DATABASE_ARGUMENT, { batch: { tables: 'tblNames' }, shows: ['table', 'success[]'] }),
  table('get_table_objects_by_name_req', { within: 'req', catalog: 'catName', database: 'dbName' }, { batch: { tables: 'tblNames', resultField: 'tables' }, shows: ['table', 'success.tables[]'], notWith: ['projectionSpec', 'tablesPattern'] }),
  columns('get_fields get_fields_with_environment_context get_schema get_schema_with_environment_context', { database: 'dbName', table: 'tableName' }),
  columns('get_fields_req get_schema_req', tableRequest('req'), { notWith: WRITE_IDS }),

  partition('get_partition', { ...TABLE_ARGUMENTS, values: ['partVals'] }, one(ONE_PARTITION, BY_VALUES)),
  partition('get_partition_with_auth', { ...TABLE_ARGUMENTS, values: ['partVals'] }, { ...one(ONE_PARTITION, BY_VALUES), irrelevant: AUTH }),
  partition('get_partition_req', tableRequest('req', { values: ['partVals'] }), { ...one(['partition', 'success.partition'], BY_VALUES), irrelevant: ['id'], notWith: WRITE_IDS }),
  partition('get_partition_by_name', { ...TABLE_ARGUMENTS, names: 'partName' }, one(ONE_PARTITION, { name: 'partName' })),
  partition('get_partitions_by_names', TABLE_ARGUMENTS, { batch: { partitions: 'names' }, shows: PARTITIONS }),
  partition('get_partitions_by_names_req', { within: 'req', ...TABLE_ARGUMENTS }, { batch: { partitions: 'names', resultField: 'partitions' }, shows: WRAPPED_PARTITIONS, withStatistics: 'getColStats', irrelevant: ['id', 'engine', 'processorIdentifier'], notWith: [...WRITE_IDS, 'getFileMetadata', ...KEY_PATTERNS] }),

  // Its "not found" has another id in Hive 2.3 than in later versions.
  partitionList('get_partition_names', TABLE_ARGUMENTS, { ...namesAt('success[]'), notFound: false }),
  partitionList('get_partition_names_ps', TABLE_ARGUMENTS, namesAt('success[]', BY_VALUES)),
  partitionList('get_partition_names_ps_req', tableRequest('req'), { ...namesAt('success.names[]', { values: 'partValues' }), irrelevant: ['id'], notWith: WRITE_IDS }),
  partitionList('get_partition_names_req', tableRequest('req'), { notWith: WRITE_IDS }),
  partitionList('fetch_partition_names_req', tableRequest('partitionReq'), { notWith: WRITE_IDS }),
  partitionList('get_num_partitions_by_filter', TABLE_ARGUMENTS),
  partitionList('get_partition_values', tableRequest('request'), { notWith: WRITE_IDS }),
  partitionList('get_partitions', TABLE_ARGUMENTS, many(PARTITIONS)),
  partitionList('get_partitions_with_auth', TABLE_ARGUMENTS, { ...many(PARTITIONS), irrelevant: AUTH }),
  partitionList('get_partitions_req', tableRequest('req'), { ...many(WRAPPED_PARTITIONS), irrelevant: ['id'], notWith: [...WRITE_IDS, ...KEY_PATTERNS] }),
  partitionList('get_partitions_ps', TABLE_ARGUMENTS, many(PARTITIONS, BY_VALUES)),
  partitionList('get_partitions_ps_with_auth', TABLE_ARGUMENTS, { ...many(PARTITIONS, BY_VALUES), irrelevant: AUTH }),
  partitionList('get_partitions_ps_with_auth_req', tableRequest('req'), { ...many(WRAPPED_PARTITIONS, BY_VALUES), irrelevant: ['id', ...AUTH], notWith: [...WRITE_IDS, ...KEY_PATTERNS] }),
  partitionList('get_partitions_by_filter', TABLE_ARGUMENTS, many(PARTITIONS, BY_FILTER)),
  partitionList('get_partitions_by_filter_req', tableRequest('req'), { ...many(PARTITIONS, BY_FILTER), notWith: KEY_PATTERNS }),
  partitionList('get_partitions_by_expr', tableRequest('req'), { shows: WRAPPED_PARTITIONS, notWith: [...WRITE_IDS, ...KEY_PATTERNS] }),
  partitionList('get_partitions_pspec get_part_specs_by_filter', TABLE_ARGUMENTS, { showsUnguarded: true }),
  partitionList('get_partitions_spec_by_expr', tableRequest('req'), { showsUnguarded: true, notWith: WRITE_IDS }),
  partitionList('get_partitions_with_specs', tableRequest('request'), { showsUnguarded: true, notFound: false, notWith: ['withAuth', ...WRITE_IDS] }),

  tableStatistics('get_table_column_statistics', TABLE_ARGUMENTS),
  tableStatistics('get_table_statistics_req', tableRequest('request'), { notFound: true, batch: { columns: 'colNames', resultField: 'tableStats' }, notWith: WRITE_IDS }),
  partitionStatistics('get_partition_column_statistics', { ...TABLE_ARGUMENTS, names: 'partName' }),
  partitionStatistics('get_partitions_statistics_req', tableRequest('request'), { notFound: true, batch: { columns: 'colNames', partitions: 'partNames', resultField: 'partStats' }, notWith: WRITE_IDS }),
  partitionStatistics('get_aggr_stats_for', tableRequest('request'), { section: 'partitionLists', notWith: WRITE_IDS }),

  privileges('get_privilege_set list_privileges', PRIVILEGED_OBJECT),
  cached('roles', 'roles', UNLOGGED)('get_role_names'),
  cached('rolegrants', 'roles', UNLOGGED)('list_roles get_role_grants_for_principal get_principals_in_role'),
  cached('configvalues', 'settings', UNLOGGED)('get_config_value'),

  functions('get_all_functions', undefined, { section: 'allFunctions', shows: ['function', 'success.functions[]'] }),
  functions('get_functions', DATABASE_ARGUMENT),
  functions('get_functions_req', { within: 'request', catalog: 'catalogName', database: 'dbName' }, { shows: ['function', 'success.functions[]'] }),
  functions('get_function', DATABASE_ARGUMENT, { notFound: true, shows: ['function', 'success'] }),

  constraints('get_primary_keys get_unique_constraints get_not_null_constraints get_default_constraints get_check_constraints', tableRequest('request')),
  constraints('get_foreign_keys get_all_table_constraints', undefined, { section: 'foreignKeys' }),
];
