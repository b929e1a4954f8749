import type { FieldPath } from '../../wire/struct.js';
import { args, each, request } from '../rules.js';
import type { CacheName, ReadRule, Section, Target } from '../rules.js';

type Details = Partial<ReadRule>;
type Row = (methods: string, target?: Target, details?: Details) => [string, ReadRule][];

function cached(cache: CacheName, section: Section, common?: Details): Row {
  return (methods, target, details) =>
    each(methods, { kind: 'read', cache, section, target, ...common, ...details });
}

const unlogged = { unlogged: true };
const tablesAt = (at: FieldPath): Details => ({ shows: { object: 'table', at } });
const partitionsAt = (at: FieldPath): Details => ({ shows: { object: 'partition', at } });
/** Fields of the request struct, most often its `validWriteIdList`. */
const unless = (...ids: number[]): Details => ({ uncachedWith: ids });

const database = cached('database', 'database', {
  notFound: 1,
  shows: { object: 'database', at: '0' },
  ...unlogged,
});
const databaseNames = cached('databasenames', 'databaseLists');
const table = cached('table', 'table');
const fields = cached('table', 'table', { naming: 'cutAtDot', ...unlogged });
const tableNames = cached('tablenames', 'tableNames');
const tableDetails = cached('tablenames', 'tableDetails');
const tableStatistics = cached('tablecolumnstatistics', 'tableStatistics', unlogged);
const partition = cached('partition', 'partitions', { notFound: 2 });
const partitionList = cached('partitionfilter', 'partitionLists', { notFound: 2 });
const partitionStatistics = cached('partitionstatistics', 'partitionStatistics', unlogged);
const privileges = cached('tableprivileges', 'privileges', unlogged);
const functions = cached('functions', 'functions', unlogged);
const constraints = cached('constraints', 'constraints', unlogged);

// prettier-ignore
export const READS: readonly [string, ReadRule][] = [
  databaseNames('get_all_databases get_databases'),
  database('get_database', args(1)),
  database('get_database_req', request(2, 1)),

  tableNames('get_all_tables get_tables', args(1)),
  tableDetails('get_table_meta', args(1), { naming: 'pattern' }),
  tableDetails('get_tables_ext', request(1, 2)),
  tableDetails('get_tables_by_type get_materialized_views_for_rewriting', args(1), { cache: 'viewnames' }),
  tableDetails('get_table_names_by_filter', args(1), { cache: 'tablewithparameter' }),

  table('get_table', args(1, 2), { notFound: 2, ...tablesAt('0') }),
  table('get_table_req', request(4, 1, 2), { notFound: 2, withStatistics: 7, ...tablesAt('0.1'), ...unless(6) }),
  table('get_table_objects_by_name', args(1), { batch: { tables: 2 }, ...tablesAt('0[]') }),
  table('get_table_objects_by_name_req', request(4, 1), { batch: { tables: 2, resultField: 1 }, ...tablesAt('0.1[]'), ...unless(7, 8) }),
  fields('get_fields get_fields_with_environment_context get_schema get_schema_with_environment_context', args(1, 2)),
  fields('get_fields_req get_schema_req', request(1, 2, 3), unless(5)),

  partition('get_partition get_partition_with_auth', args(1, 2, { values: ['3'] }), partitionsAt('0')),
  partition('get_partition_req', request(1, 2, 3, { values: ['4'] }), { ...partitionsAt('0.1'), ...unless(5) }),
  partition('get_partition_by_name', args(1, 2, { names: '3' }), partitionsAt('0')),
  partition('get_partitions_by_names', args(1, 2), { batch: { partitions: 3 }, ...partitionsAt('0[]') }),
  partition('get_partitions_by_names_req', request(undefined, 1, 2), { batch: { partitions: 3, resultField: 1 }, withStatistics: 4, ...partitionsAt('0.1[]'), ...unless(8, 9, 12, 13) }),

  partitionList('get_partition_names', args(1, 2), { notFound: undefined }),
  partitionList('get_partition_names_ps get_num_partitions_by_filter get_part_specs_by_filter', args(1, 2)),
  partitionList('get_partitions_pspec', args(1, 2), { notFound: 1 }),
  partitionList('get_partitions get_partitions_with_auth get_partitions_ps_with_auth', args(1, 2), { notFound: 1, ...partitionsAt('0[]') }),
  partitionList('get_partitions_ps get_partitions_by_filter', args(1, 2), partitionsAt('0[]')),
  partitionList('fetch_partition_names_req', request(1, 2, 3), { notFound: 1, ...unless(5) }),
  partitionList('get_partition_names_ps_req', request(1, 2, 3), unless(6)),
  partitionList('get_partition_names_req get_partitions_spec_by_expr', request(6, 1, 2), unless(8)),
  partitionList('get_partition_values', request(9, 1, 2), unless(10)),
  partitionList('get_partitions_req', request(1, 2, 3), { notFound: 1, ...partitionsAt('0.1[]'), ...unless(5, 8, 9) }),
  partitionList('get_partitions_by_expr', request(6, 1, 2), { ...partitionsAt('0.1[]'), ...unless(8, 11, 12) }),
  partitionList('get_partitions_by_filter_req', request(1, 2, 3), { ...partitionsAt('0[]'), ...unless(7, 8) }),
  partitionList('get_partitions_ps_with_auth_req', request(1, 2, 3), { ...partitionsAt('0.1[]'), ...unless(8, 11, 12) }),
  partitionList('get_partitions_with_specs', request(1, 2, 3), { notFound: undefined, ...unless(4, 11) }),

  tableStatistics('get_table_column_statistics', args(1, 2)),
  tableStatistics('get_table_statistics_req', request(4, 1, 2), { notFound: 1, batch: { columns: 3, resultField: 1 }, ...unless(5) }),
  partitionStatistics('get_partition_column_statistics', args(1, 2, { names: '3' })),
  partitionStatistics('get_partitions_statistics_req', request(5, 1, 2), { notFound: 1, batch: { columns: 3, partitions: 4, resultField: 1 }, ...unless(6) }),
  partitionStatistics('get_aggr_stats_for', request(5, 1, 2), { section: 'partitionLists', ...unless(6) }),

  privileges('get_privilege_set', request(6, 2, 3)),
  privileges('list_privileges', { within: '3', catalog: 6, database: 2, table: 3 }),
  cached('roles', 'roles', unlogged)('get_role_names'),
  cached('rolegrants', 'roles', unlogged)('list_roles get_role_grants_for_principal get_principals_in_role'),
  cached('configvalues', 'settings', unlogged)('get_config_value'),

  functions('get_all_functions', undefined, { section: 'allFunctions' }),
  functions('get_functions', args(1)),
  functions('get_functions_req', request(2, 1)),
  functions('get_function', args(1), { notFound: 2 }),

  constraints('get_primary_keys', request(3, 1, 2)),
  constraints('get_unique_constraints get_not_null_constraints get_default_constraints get_check_constraints', request(1, 2, 3)),
  constraints('get_foreign_keys get_all_table_constraints', undefined, { section: 'foreignKeys' }),
].flat();
