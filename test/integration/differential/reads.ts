import type { Request } from '../../support/client.js';
import { i16 } from '../../support/codec.js';
import * as hive from '../../support/hive.js';
import { COLUMNS, NAMES, VALUES } from './world.js';
import type { World } from './world.js';

const ALL = i16(-1);
const ODD_NAMES = [
  'D=1/h=a',
  'h=a/d=1',
  'd=1',
  'junk',
  'd=01/h=a%3ab',
  'd=01/h=a:b',
  'd=1/h=a ',
  'd=2/h=%C3%A9 b',
];

function tableReads(world: World, name: string): Request[] {
  const { random, version, modern } = world;
  const spelled = () => world.spellNames(name);
  const plain = hive.names(name);
  const inCatalog = { 1: 'hive', 2: plain[1], 3: plain[2] };
  const object = { 1: 3, 2: plain[1], 3: plain[2] };
  const reads: Request[] = [
    hive.getTable(name),
    [
      'get_table_req',
      {
        1: {
          1: plain[1].toUpperCase(),
          2: ` ${plain[2]}\t`,
          4: version === '2.3' ? undefined : 'hive',
        },
      },
    ],
    ['get_fields', { ...plain, 2: `${plain[2]}.junk` }],
    ['get_schema', spelled()],
    hive.listPartitions(name),
    hive.allPartitions(name),
    ['get_partition_names_ps', { ...spelled(), 3: ['1', ''], 4: ALL }],
    ['get_partitions_ps_with_auth', { ...spelled(), 3: ['', 'a'], 4: ALL, 5: 'ann', 6: [] }],
    ['get_partitions_by_filter', { ...spelled(), 3: 'd = "1"', 4: ALL }],
    ['get_num_partitions_by_filter', { ...plain, 3: 'd = "2"' }],
    ...VALUES.slice(0, 4).map((values) => hive.getPartition(name, values)),
    ['get_partition_with_auth', { ...spelled(), 3: VALUES[0], 4: 'ann', 5: [] }],
    ['get_partition_by_name', { ...plain, 3: 'h=a/d=1' }],
    hive.getPartitions(name, NAMES),
    hive.getPartitions(name, []),
    hive.getPartitions(name, random.some(ODD_NAMES, 3)),
    hive.tableStatistics(name, ['a']),
    ['get_table_column_statistics', { ...plain, 3: 'a' }],
    ['get_partition_column_statistics', { ...plain, 3: NAMES[0], 4: 'a' }],
    hive.partitionStatistics(name, ['a'], NAMES),
    hive.partitionStatistics(name, ['A'], ['D=1/H=a']),
    ['get_primary_keys', { 1: plain }],
    ['get_foreign_keys', { 1: { 3: plain[1], 4: plain[2] } }],
    ['list_privileges', { 1: 'ann', 2: 1, 3: object }],
    ['get_privilege_set', { 1: object, 2: 'ann', 3: [] }],
  ];
  if (!modern) reads.push(['get_table', spelled()]);
  if (version !== '2.3')
    reads.push(
      ['get_not_null_constraints', { 1: inCatalog }],
      ['get_table_req', { 1: { ...plain, 4: 'other' } }],
    );
  if (modern) {
    reads.push(
      ['get_table_req', { 1: { ...plain, 7: true, 10: 'hive' } }],
      [
        'get_partitions_by_names_req',
        { 1: { 1: `@hive#${plain[1]}`, 2: plain[2], 3: NAMES, 4: true, 7: 'hive' } },
      ],
      ['get_partition_req', { 1: { ...inCatalog, 4: VALUES[0] } }],
      ['get_partitions_req', { 1: inCatalog }],
      ['fetch_partition_names_req', { 1: inCatalog }],
      ['get_all_table_constraints', { 1: { ...plain, 3: 'hive' } }],
    );
  }
  return reads;
}

function databaseReads(world: World, database: string): Request[] {
  const spelled = () => world.spellDatabase(database);
  return [
    ['get_database', { 1: spelled() }],
    ['get_all_tables', { 1: spelled() }],
    ['get_tables', { 1: database, 2: 't*' }],
    ['get_tables_by_type', { 1: database, 2: '.*', 3: 'EXTERNAL_TABLE' }],
    ['get_table_meta', { 1: database, 2: '*', 3: [] }],
    [
      'get_table_names_by_filter',
      { 1: database, 2: 'hive_filter_field_params__comment like "x"', 3: ALL },
    ],
    hive.getTables(database, ['u', 'T', 'nope', 't']),
    hive.getTables(database, []),
    ['get_functions', { 1: database, 2: '*' }],
    ['get_function', { 1: spelled(), 2: 'f' }],
  ];
}

/** Asked again and again, so that a missed invalidation leaves something to find. */
export function standingReads(world: World): Request[] {
  const { label, roles } = world;
  return [
    ['get_all_databases', {}],
    ['get_databases', { 1: `${label}*` }],
    ['get_table_meta', { 1: `${label}*`, 2: '*', 3: [] }],
    ['get_all_functions', {}],
    ['get_role_names', {}],
    ['list_roles', { 1: 'ann', 2: 1 }],
    ['get_role_grants_for_principal', { 1: { 1: 'ann', 2: 1 } }],
    ['get_principals_in_role', { 1: { 1: roles[0] } }],
    ...world.databases.flatMap((database) => databaseReads(world, database)),
    ...world.allTables.flatMap((name) => tableReads(world, name)),
  ];
}

/** Different at each step, so that replies are joined from several loads. */
export function batchReads(world: World): Request[] {
  const { random } = world;
  const name = world.table();
  return [
    hive.getPartitions(name, random.some([...NAMES, 'd=9/h=9'], 5)),
    hive.tableStatistics(name, random.some(['A', ...COLUMNS], 3)),
    hive.partitionStatistics(name, random.some(['A', ...COLUMNS], 3), random.some(NAMES, 4)),
    hive.getTables(name.split('.')[0], random.some(['t', 'u', ' U ', 'nope'], 3)),
  ];
}
