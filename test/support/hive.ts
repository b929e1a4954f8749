import type { Request } from './client.js';
import { decode, encode, i16, structs, textMap, Typed } from './codec.js';
import type { Fields } from './codec.js';

/* Hive's structs and calls, for scripted and real metastores alike. A name is `schema.table`. */

export interface Shape {
  columns?: string[];
  /** Partition columns, each as `name` or `name type`. */
  keys?: string[];
  parameters?: Record<string, string>;
  location?: string;
}

const split = (name: string) => name.split('.') as [string, string];
export const column = (name: string, type = 'string') => ({ 1: name, 2: type });

function storage({ columns = ['a'], location }: Shape) {
  return {
    1: structs(columns.map((name) => column(name))),
    2: location,
    3: 'org.apache.hadoop.mapred.TextInputFormat',
    4: 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat',
    5: false,
    6: -1,
    7: { 2: 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe', 3: new Map() },
    8: [],
    9: structs([]),
    10: new Map(),
  };
}

export function table(name: string, shape: Shape = {}): Fields {
  const [database, tableName] = split(name);
  const keys = structs((shape.keys ?? []).map((key) => column(...(key.split(' ') as [string]))));
  const parameters = textMap(shape.parameters ?? {});
  return {
    1: tableName,
    2: database,
    3: 'owner',
    7: storage(shape),
    8: keys,
    9: parameters,
    12: 'MANAGED_TABLE',
  };
}

export function partition(name: string, values: string[], shape: Shape = {}): Fields {
  const [database, tableName] = split(name);
  return {
    1: values,
    2: database,
    3: tableName,
    6: storage(shape),
    7: textMap(shape.parameters ?? {}),
  };
}

export function columnStatistics(name: string, distinct = 1): Fields {
  return {
    1: name,
    2: 'string',
    3: { 4: { 1: 1n, 2: new Typed(4, 1), 3: 0n, 4: BigInt(distinct) } },
  };
}

/** The two leading arguments of most calls. */
export function names(name: string) {
  const [database, tableName] = split(name);
  return { 1: database, 2: tableName };
}

export const getTable = (name: string): Request => ['get_table_req', { 1: names(name) }];
export const getTables = (database: string, tables: string[]): Request => [
  'get_table_objects_by_name_req',
  { 1: { 1: database, 2: tables } },
];
export const listTables = (database: string): Request => ['get_all_tables', { 1: database }];
export const getDatabase = (database: string): Request => ['get_database', { 1: database }];
export const getPartition = (name: string, values: string[]): Request => [
  'get_partition',
  { ...names(name), 3: values },
];
export const getPartitions = (name: string, partitions: string[]): Request => [
  'get_partitions_by_names',
  { ...names(name), 3: partitions },
];
export const listPartitions = (name: string): Request => [
  'get_partition_names',
  { ...names(name), 3: i16(-1) },
];
export const allPartitions = (name: string): Request => [
  'get_partitions',
  { ...names(name), 3: i16(-1) },
];
export const filterPartitions = (name: string, filter: string, most = -1): Request => [
  'get_partitions_by_filter',
  { ...names(name), 3: filter, 4: i16(most) },
];
export const partitionsLike = (name: string, values: string[]): Request => [
  'get_partitions_ps',
  { ...names(name), 3: values, 4: i16(-1) },
];
export const partitionNamesLike = (name: string, values: string[]): Request => [
  'get_partition_names_ps',
  { ...names(name), 3: values, 4: i16(-1) },
];
export const setMetaConf = (key: string, value: string): Request => [
  'setMetaConf',
  { 1: key, 2: value },
];
export const tableStatistics = (name: string, columns: string[]): Request => [
  'get_table_statistics_req',
  { 1: { ...names(name), 3: columns } },
];
export const partitionStatistics = (
  name: string,
  columns: string[],
  partitions: string[],
): Request => [
  'get_partitions_statistics_req',
  { 1: { ...names(name), 3: columns, 4: partitions } },
];

export const createDatabase = (name: string): Request => [
  'create_database',
  { 1: { 1: name, 4: new Map() } },
];
export const createTable = (name: string, shape?: Shape): Request => [
  'create_table',
  { 1: table(name, shape) },
];
export const alterTable = (name: string, next: Fields): Request => [
  'alter_table',
  { ...names(name), 3: next },
];
export const dropTable = (name: string): Request => [
  'drop_table_with_environment_context',
  { ...names(name), 3: true, 4: { 1: new Map() } },
];
export const addPartitions = (name: string, all: string[][], shape?: Shape): Request => [
  'add_partitions',
  { 1: structs(all.map((values) => partition(name, values, shape))) },
];
export const alterPartition = (name: string, next: Fields): Request => [
  'alter_partition',
  { ...names(name), 3: next },
];
export const dropPartition = (name: string, values: string[]): Request => [
  'drop_partition',
  { ...names(name), 3: values, 4: true },
];

export function setStatistics(name: string, columns: Fields[], partitionName?: string): Request {
  const [database, tableName] = split(name);
  const description = { 1: !partitionName, 2: database, 3: tableName, 4: partitionName };
  const method = `update_${partitionName ? 'partition' : 'table'}_column_statistics`;
  return [method, { 1: { 1: description, 2: columns, 4: 'hive' } }];
}

export const columnsOf = (object: Fields): string[] =>
  decode(encode(object[7][1] ? object[7] : object[6]))[1].map((each) => each[1]);
export const withParameter = (object: Fields, key: string, value: string): Fields => {
  const id = object[9] instanceof Map ? 9 : 7;
  return { ...object, [id]: new Map([...object[id], [key, value]]) };
};
