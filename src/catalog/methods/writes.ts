import type { FieldPath } from '../../wire/struct.js';
import { args, each, request } from '../rules.js';
import type { Effect, GuardShape, ObjectKind, Target, WriteRule } from '../rules.js';

type Row = (
  effect: Effect,
  methods: string,
  targets?: Target[],
  guard?: GuardShape,
) => [string, WriteRule][];

const write: Row = (effect, methods, targets = [], guard) =>
  each(methods, { kind: 'write', effect, targets, guard });
const removal: Row = (effect, methods, targets = [], guard) =>
  each(methods, { kind: 'write', effect, targets, guard, removes: true });

const addition = (methods: string, target: Target, adds: FieldPath): [string, WriteRule][] =>
  each(methods, { kind: 'write', effect: 'partitions', targets: [target], adds });

const databaseAt = (within: FieldPath): Target => ({ within, catalog: 8, database: 1 });
const functionAt = (within: FieldPath): Target => ({ within, catalog: 9, database: 2 });
const tableAt = (within: FieldPath): Target => ({ within, catalog: 17, database: 2, table: 1 });
const partitionAt = (within: FieldPath): Target => {
  return { within, catalog: 9, database: 2, table: 3, values: ['1'] };
};
const statisticsAt = (within: FieldPath): Target => {
  return { within, catalog: 6, database: 2, table: 3, names: '4' };
};

function sends(object: ObjectKind, at: FieldPath, oldValues?: FieldPath): GuardShape {
  return { object, sends: at, oldValues, refusal: object === 'database' ? 1 : 2 };
}

const DROPS_TABLE: GuardShape = { object: 'table', refusal: 2 };

// prettier-ignore
export const WRITES: readonly [string, WriteRule][] = [
  write('everything', 'create_catalog alter_catalog drop_catalog'),
  // A remote database shows the tables of whatever its connector points at.
  write('everything', 'alter_dataconnector alter_dataconnector_req drop_dataconnector drop_dataconnector_req'),

  write('database', 'create_database create_database_req', [databaseAt('1')]),
  removal('database', 'drop_database', [args(1)]),
  removal('database', 'drop_database_req', [request(2, 1)]),
  write('alterDatabase', 'alter_database', [args(1), databaseAt('2')], sends('database', '2')),
  write('alterDatabase', 'alter_database_req', [request(undefined, 1), databaseAt('1.2')], sends('database', '1.2')),

  write('table', 'create_table create_table_with_environment_context create_table_with_constraints', [tableAt('1')]),
  write('table', 'create_table_req', [tableAt('1.1')]),
  removal('table', 'drop_table drop_table_with_environment_context', [args(1, 2)], DROPS_TABLE),
  removal('table', 'drop_table_req', [request(1, 2, 3)], DROPS_TABLE),
  write('alterTable', 'alter_table alter_table_with_cascade alter_table_with_environment_context', [args(1, 2), tableAt('3')], sends('table', '3')),
  write('alterTable', 'alter_table_req', [request(1, 2, 3), tableAt('1.4')], sends('table', '1.4')),
  write('alterTable', 'truncate_table', [args(1, 2)]),
  write('alterTable', 'truncate_table_req', [request(undefined, 1, 2)]),
  write('tableObject', 'update_table_params', [{ within: '1[]', catalog: 1, database: 2, table: 3 }]),
  write('tableObject', 'update_creation_metadata', [args(2, 3, { catalog: 1 })]),
  // An index is kept in a table of its own, whose name a drop does not give.
  write('database', 'add_index', [{ within: '1', database: 3 }]),
  write('database', 'alter_index drop_index_by_name', [args(1)]),

  addition('add_partition add_partition_with_environment_context', partitionAt('1'), '1'),
  addition('add_partitions', partitionAt('1[]'), '1[]'),
  addition('add_partitions_req', request(6, 1, 2, { values: ['3[].1'] }), '1.3[]'),
  write('partitions', 'add_partitions_pspec', [{ within: '1[]', catalog: 6, database: 1, table: 2 }]),
  write('partitions', 'append_partition append_partition_with_environment_context', [args(1, 2, { values: ['3'] })]),
  write('partitions', 'append_partition_by_name append_partition_by_name_with_environment_context', [args(1, 2, { names: '3' })]),
  write('partitions', 'append_partition_req', [request(1, 2, 3, { names: '4', values: ['5'] })]),
  removal('partitions', 'drop_partition drop_partition_with_environment_context', [args(1, 2, { values: ['3'] })]),
  removal('partitions', 'drop_partition_by_name drop_partition_by_name_with_environment_context', [args(1, 2, { names: '3' })]),
  removal('partitions', 'drop_partition_req', [request(1, 2, 3, { names: '4', values: ['5'] })]),
  removal('partitions', 'drop_partitions_req', [request(9, 1, 2, { names: '3.1[]' })]),
  write('partitions', 'alter_partition alter_partition_with_environment_context', [args(1, 2, { values: ['3.1'] })], sends('partition', '3')),
  write('partitions', 'alter_partitions alter_partitions_with_environment_context', [args(1, 2, { values: ['3[].1'] })], sends('partition', '3[]')),
  write('partitions', 'alter_partitions_req', [request(1, 2, 3, { values: ['4[].1'] })], sends('partition', '1.4[]')),
  removal('partitions', 'rename_partition', [args(1, 2, { values: ['3', '4.1'] })], sends('partition', '4', '3')),
  removal('partitions', 'rename_partition_req', [request(1, 2, 3, { values: ['4', '5.1'] })], sends('partition', '1.5', '1.4')),
  write('partitions', 'exchange_partition exchange_partitions', [args(2, 3), args(4, 5)]),

  write('statistics', 'update_table_column_statistics update_partition_column_statistics', [statisticsAt('1.1')]),
  write('statistics', 'set_aggr_stats_for update_table_column_statistics_req update_partition_column_statistics_req', [statisticsAt('1.1[].1')]),
  write('statistics', 'delete_table_column_statistics', [args(1, 2)]),
  write('partitions', 'delete_partition_column_statistics', [args(1, 2, { names: '3' })]),
  // With no partition names, it may mean the table or all of its partitions.
  write('alterTable', 'delete_column_statistics_req', [request(1, 2, 3, { names: '4[]' })]),

  write('functions', 'create_function', [functionAt('1')]),
  write('functions', 'alter_function', [args(1), functionAt('3')]),
  write('functions', 'drop_function', [args(1)]),
  write('constraints', `add_primary_key add_foreign_key add_unique_constraint add_not_null_constraint
    add_default_constraint add_check_constraint drop_constraint`),
  write('roles', 'create_role drop_role grant_role revoke_role grant_revoke_role'),
  write('privileges', 'grant_privileges revoke_privileges grant_revoke_privileges refresh_privileges'),

  write('lock', 'lock', [{ within: '1.1[]', catalog: 9, database: 3, table: 4 }]),
  write('allocateWriteIds', 'allocate_table_write_ids', [request(undefined, 1, 2)]),
  write('commit', 'commit_txn', [{ within: '1.3[]', database: 2, table: 3 }, { within: '1.4', catalog: 4, database: 1, table: 3 }]),
].flat();
