import { describe, expect, test } from 'vitest';
import * as hive from '../support/hive.js';
import { scenario } from '../support/scenario.js';

const READS = {
  elsewhere: hive.getTable('other.t'),
  database: hive.getDatabase('junk'),
  names: hive.listTables('junk'),
  table: hive.getTable('junk.terrible'),
  listing: hive.listPartitions('junk.terrible'),
  germany1: hive.getPartitions('junk.terrible', ['name=GERMANY/day=1']),
  germany1Statistics: hive.partitionStatistics('junk.terrible', ['a'], ['name=GERMANY/day=1']),
  germany2: hive.getPartition('junk.terrible', ['GERMANY', '2']),
  france: hive.getPartitions('junk.terrible', ['name=FRANCE/day=1']),
  swapped: hive.getPartitions('junk.terrible', ['name=1/day=GERMANY']),
};
const ALL = Object.keys(READS);
const TABLE = { schema_name: 'junk', table_name: 'terrible' };
const GERMANY_1 = ['listing', 'germany1', 'germany1Statistics'];

async function warm() {
  const run = await scenario();
  run.hms.put('other.t');
  run.hms.put('junk.terrible', { keys: ['name', 'day'] }, [
    ['GERMANY', '1'],
    ['GERMANY', '2'],
    ['FRANCE', '1'],
    ['1', 'GERMANY'],
  ]);
  await run.cached(...Object.values(READS));
  const dropped = async () =>
    (await run.cached(...Object.values(READS))).flatMap((kept, index) => (kept ? [] : ALL[index]));
  return { ...run, dropped };
}

test.each([
  [{}, ALL],
  [{ catalog_name: 'hive' }, ALL],
  [{ schema_name: ' JUNK ' }, ALL.slice(1)],
  [TABLE, ALL.slice(2)],
  [{ ...TABLE, partition_columns: ['name', 'day'], partition_values: ['GERMANY', '1'] }, GERMANY_1],
  [{ ...TABLE, partition_columns: ['DAY', 'Name'], partition_values: ['1', 'GERMANY'] }, GERMANY_1],
  [
    { ...TABLE, partition_column: ['name'], partition_value: ['GERMANY'] },
    [...GERMANY_1, 'germany2'],
  ],
])(
  'a flush of %j drops just its scope, and asks nothing of the metastore',
  async (scope, expected) => {
    const { hms, admin, dropped, logs } = await warm();
    hms.takeCalls();
    expect(await admin.flush(scope)).toMatchObject({
      status: 200,
      json: { flushed: expected.length },
    });
    expect(hms.takeCalls()).toEqual([]);
    expect(await dropped()).toEqual(expected);
    expect(logs).toContainEqual(expect.objectContaining({ msg: 'Flushed', client: '127.0.0.1' }));
  },
);

test.each([
  [{ schema_name: 'nope' }, []],
  [{ ...TABLE, catalog_name: 'trino' }, []],
  [{ ...TABLE, table_name: 'typo' }, ['names']],
  [{ ...TABLE, partition_columns: ['name'], partition_values: ['germany'] }, ['listing']],
])(
  'a flush of %j matches nothing and says so, whatever listings it drops',
  async (scope, listings) => {
    const { admin, dropped, ok } = await warm();
    await ok(['get_all_databases', {}]);
    expect((await admin.flush(scope)).json).toEqual({
      flushed: 0,
      warning: expect.stringContaining('nothing was cached'),
    });
    expect(await dropped()).toEqual(listings);
  },
);

test('a partition that was read by values is flushed though its columns were never seen', async () => {
  const { admin, cached } = await scenario();
  const reads = [hive.getPartition('db.p', ['a']), hive.getPartition('db.p', ['b'])];
  await cached(...reads);
  await admin.flush({
    schema_name: 'db',
    table_name: 'p',
    partition_columns: ['k'],
    partition_values: ['a'],
  });
  expect(await cached(...reads)).toEqual([false, true]);
});

describe('a mistake is a 400 that names the cause, and flushes nothing', () => {
  const partition = (columns: unknown, values: unknown) => ({
    ...TABLE,
    partition_columns: columns,
    partition_values: values,
  });

  test.each([
    ['', 'no body'],
    ['{"schema_name":', 'not JSON'],
    ['[]', 'not an array'],
    ['null', 'not null'],
    [`{"schema_name":${'['.repeat(30_000)}${']'.repeat(30_000)}}`, 'nested over 8 levels'],
    [{ schema_name: 'junk', table_name: '*' }, 'patterns are not supported'],
    ['{"schema_name":"junk","schema_name":"other"}', 'twice'],
    ['{"__proto__":{}}', 'unknown field'],
    [{ schema_name: 'junk', tabel_name: 'terrible' }, 'nearest known one is table_name'],
    [{ schema_name: null }, 'schema_name must be a string, not null'],
    [{ schema_name: 'junk', table_name: ' ' }, 'table_name is empty'],
    [{ schema_name: '@hive#' }, 'names no schema'],
    [{ table_name: 'terrible' }, 'needs schema_name'],
    [
      { schema_name: 'junk', partition_columns: ['name'], partition_values: ['x'] },
      'needs schema_name and table_name',
    ],
    [partition(['name', 'day'], ['x']), 'same length'],
    [partition([], []), 'is empty'],
    [partition(null, null), 'not null'],
    [partition(['name'], undefined), 'partition_values is missing'],
    [partition('name', 'GERMANY'), 'must be an array'],
    [partition(['day'], [1]), 'only strings'],
    [partition(['name'], ['']), 'empty value'],
    [partition(['name', 'NAME'], ['a', 'b']), 'twice'],
    [
      partition(['nmae'], ['GERMANY']),
      '"nmae" is not a partition column of the cached table "junk.terrible", which has "name", "day"',
    ],
    [{ ...partition(['a'], ['x']), schema_name: 'other', table_name: 't' }, 'not partitioned'],
    [{ ...TABLE, partition_column: ['name'], partition_values: ['x'] }, 'do not mix'],
  ])('%j', async (scope, cause) => {
    const { admin, dropped } = await warm();
    expect(await admin.flush(scope)).toMatchObject({
      status: 400,
      json: { error: expect.stringContaining(cause) },
    });
    expect(await dropped()).toEqual([]);
  });

  test('a query string, a request without content, or a GET', async () => {
    const { admin, dropped } = await warm();
    const path = '/v1/flush_metadata_cache';
    expect(
      (await admin.request(`${path}?schema_name=junk`, { method: 'POST', body: '{}' })).json.error,
    ).toContain('query string');
    expect((await admin.request(path, { method: 'POST' })).json.error).toContain('no body');
    expect((await admin.request(path)).status).toBe(405);
    expect(await dropped()).toEqual([]);
  });
});
