import { describe, expect, test } from 'vitest';
import type { Request } from '../support/client.js';
import { textMap } from '../support/codec.js';
import type { Fields } from '../support/codec.js';
import { MINUTE, SECOND } from '../support/fake-clock.js';
import * as hive from '../support/hive.js';
import { scenario } from '../support/scenario.js';
import { applicationError, result, unknownMethod } from '../support/scripted-metastore.js';

const TABLE = hive.getTable('db.t');
const OLD = hive.table('db.t', { location: 'file:/t' });
const WIDER = hive.table('db.t', { location: 'file:/t', columns: ['a', 'c'] });
const COMMENTED = hive.withParameter(OLD, 'comment', 'mine');
const alter = (table: Fields) => hive.alterTable('db.t', table);
const stored = (more: Fields) => ({ ...OLD, 7: { ...OLD[7], ...more } });

/** The proxy has served `db.t` from its cache, and then the table has changed elsewhere. */
async function afterOutsideChange(next = WIDER, settings = {}) {
  const run = await scenario(settings);
  await run.cached(TABLE, TABLE);
  run.hms.tables.get('db.t')!.table = next;
  run.hms.takeCalls();
  return run;
}

describe('a table write built on a stale copy', () => {
  test('is refused with a MetaException that explains itself, and is logged and counted', async () => {
    const { hms, call, logs, admin } = await afterOutsideChange();
    const { field, error } = await call(alter(COMMENTED), 'ann');
    expect(field).toBe(2);
    expect(error).toMatch(
      /table db\.t: its column "c" changed.*Nothing was overwritten.*INSERT.*files may already be in place/,
    );
    expect(hms.takeCalls()).toEqual(['get_table_req']);
    expect(logs).toContainEqual(
      expect.objectContaining({
        object: 'table db.t',
        user: 'ann',
        client: expect.stringContaining('127.0.0.1'),
      }),
    );
    expect(await admin.metric('refused_writes_total')).toBe(1);
  });

  test.each<Request>([
    ['alter_table_with_cascade', { ...hive.names('db.t'), 3: COMMENTED, 4: true }],
    ['alter_table_with_environment_context', { 1: '@hive#DB', 2: 'T', 3: COMMENTED }],
    ['alter_table_req', { 1: { 1: 'hive', 2: 'db', 3: 't', 4: COMMENTED } }],
    ['alter_table', { ...hive.names('db.t'), 3: { ...OLD, 1: 'renamed' } }],
  ])('is refused as %s', async (...write) => {
    const { call } = await afterOutsideChange();
    expect(await call(write)).toMatchObject({
      field: 2,
      error: expect.stringContaining('column "c"'),
    });
  });

  test.each([
    ['column "a"', stored({ 1: [hive.column('a', 'int')] })],
    ['comment of column "a"', stored({ 1: [{ ...hive.column('a'), 3: 'note' }] })],
    ['location', stored({ 2: 'file:/moved' })],
    ['input format', stored({ 3: 'Orc' })],
    ['serde', stored({ 7: { 2: 'OrcSerde' } })],
    ['owner', { ...OLD, 3: 'another' }],
    ['view text', { ...OLD, 10: 'SELECT 2' }],
    ['parameter "retention"', hive.withParameter(OLD, 'retention', '')],
  ])('is refused if it would undo a change of %s', async (name, next) => {
    const { call } = await afterOutsideChange(next);
    expect((await call(alter(COMMENTED))).error).toContain(`its ${name} changed`);
  });

  test.each(['refresh', 'flush', 'eviction', 'expiry'])(
    'is refused though a %s has replaced the copy',
    async (cause) => {
      const { ok, call, clock, admin, refreshed } = await afterOutsideChange(WIDER, {
        'hive.metastore-cache-ttl': '20s',
        'hive.metastore-cache-maximum-size': '1',
      });
      clock.advance(cause === 'refresh' ? 15 * SECOND : cause === 'expiry' ? 20 * SECOND : 0);
      if (cause === 'refresh') await ok(TABLE).then(refreshed);
      if (cause === 'flush') await admin.flush({});
      if (cause === 'eviction') await ok(hive.getTable('db.p'));
      expect(hive.columnsOf((await ok(TABLE))[1])).toContain('c');
      expect((await call(alter(COMMENTED))).error).toContain('column "c"');
    },
  );

  test('is refused if the copy was served in a batch', async () => {
    const { hms, cached, call } = await scenario();
    await cached(hive.getTables('db', ['t']), hive.getTables('db', ['t']));
    hms.tables.get('db.t')!.table = WIDER;
    expect((await call(alter(COMMENTED))).error).toContain('column "c"');
  });

  test('is refused again until its user has read the table anew', async () => {
    const { call, ok } = await afterOutsideChange();
    for (let attempt = 0; attempt < 2; attempt++) {
      expect((await call(alter(OLD), 'ann')).field).toBe(2);
      await ok(TABLE, 'bob');
    }
    await ok(TABLE, 'ann');
    await ok(alter(OLD), 'ann');
  });

  test.each([
    ['another edit', COMMENTED, hive.withParameter(OLD, 'comment', 'other')],
    [
      'an INSERT like it',
      hive.withParameter(OLD, 'numRows', '2'),
      hive.withParameter(OLD, 'numRows', '2'),
    ],
  ])('does not clear the way for %s on the same stale copy', async (_, first, second) => {
    const { call, ok } = await afterOutsideChange();
    await call(alter(first));
    await ok(TABLE);
    expect((await call(alter(second))).field).toBe(2);
  });

  test('does not clear the way for its twin, once it has been built anew', async () => {
    const { call, ok } = await afterOutsideChange();
    await call(alter(COMMENTED));
    await ok(alter(hive.withParameter((await ok(TABLE))[1], 'comment', 'mine')));
    expect((await call(alter(COMMENTED))).field).toBe(2);
  });

  test('is still refused after another client has written the table through the proxy', async () => {
    const { call, ok } = await afterOutsideChange();
    await ok(alter(hive.withParameter(WIDER, 'other', 'edit')));
    expect((await call(alter(COMMENTED))).error).toContain('its column "c" changed');
  });

  test.each([applicationError('broken', 6), result({ 1: { 1: 'broken' } })])(
    'is not sent if the current version cannot be read',
    async (failure) => {
      const { hms, call, cached } = await afterOutsideChange();
      hms.once('get_table_req', () => failure);
      expect(await call(alter(WIDER))).toMatchObject({
        applicationError: 6,
        error: expect.stringMatching(/broken.*not sent/),
      });
      expect(hms.callsOf('alter_table')).toEqual([]);
      expect(await cached(TABLE, TABLE)).toEqual([false, true]);
    },
  );

  test('is checked with get_table on a server that lacks get_table_req', async () => {
    const { hms, call } = await afterOutsideChange();
    hms.scripts.set('get_table_req', unknownMethod);
    expect((await call(alter(COMMENTED))).error).toContain('column "c"');
  });
});

describe('a table write passes, unedited', () => {
  test('if it keeps the outside change, or sets a third value', async () => {
    const { hms, ok } = await afterOutsideChange({ ...WIDER, 3: 'another' });
    await ok(alter({ ...WIDER, 3: 'a third' }));
    expect(hms.tables.get('db.t')!.table[3]).toBe('a third');
  });

  test('if only statistics and timestamps have changed', async () => {
    const volatile = [
      'numRows',
      'totalSize',
      'COLUMN_STATS_ACCURATE',
      'transient_lastDdlTime',
      'spark.sql.statistics.colStats.a.max',
      'presto_query_id',
    ];
    const { call } = await afterOutsideChange({
      ...OLD,
      5: 99,
      9: new Map(volatile.map((key) => [key, '5'])),
    });
    expect((await call(alter(COMMENTED))).error).toBeUndefined();
  });

  test('with no extra read, if the copy was served over a minute ago', async () => {
    const { hms, ok, clock } = await afterOutsideChange();
    clock.advance(MINUTE + SECOND);
    await ok(alter(OLD));
    expect(hms.takeCalls()).toEqual(['alter_table']);
  });

  test('if it takes back a change that was made through the proxy', async () => {
    const { ok, cached, call } = await afterOutsideChange(OLD);
    await ok(alter(WIDER));
    await cached(TABLE, TABLE);
    expect((await call(alter(OLD))).error).toBeUndefined();
  });

  test('if the table was dropped and made anew through the proxy', async () => {
    const { ok, call } = await afterOutsideChange(OLD);
    await ok(hive.dropTable('db.t'));
    await ok(hive.createTable('db.t', { columns: ['b'], location: 'file:/new' }));
    expect((await call(alter(OLD))).error).toBeUndefined();
  });
});

test('a fact that was changed through the proxy is guarded again in later copies', async () => {
  const { hms, ok, cached, call } = await afterOutsideChange(OLD);
  await ok(alter(COMMENTED));
  await cached(TABLE, TABLE);
  hms.tables.get('db.t')!.table = hive.withParameter(OLD, 'comment', 'theirs');
  expect((await call(alter(COMMENTED))).error).toContain('parameter "comment"');
});

test('a drop is refused if the table has moved, and only then', async () => {
  const moved = await afterOutsideChange(stored({ 2: 'file:/moved' }));
  expect(await moved.call(hive.dropTable('db.t'))).toMatchObject({
    field: 2,
    error: expect.stringContaining('drop table db.t: its location'),
  });
  await moved.ok(TABLE);
  await moved.ok(hive.dropTable('db.t'));
  await (await afterOutsideChange()).ok(hive.dropTable('db.t'));
});

test('a database write is refused in the result field that its MetaException has', async () => {
  const { hms, cached, call } = await scenario();
  await cached(hive.getDatabase('db'), hive.getDatabase('db'));
  hms.databases.set('db', { 1: 'db', 4: textMap({ team: 'x' }) });
  expect(await call(['alter_database', { 1: 'db', 2: { 1: 'db', 6: 'ann' } }])).toMatchObject({
    field: 1,
    error: expect.stringContaining('database db: its parameter "team"'),
  });
});

describe.each([
  hive.getPartitions('db.p', ['k=a', 'k=b']),
  hive.getPartition('db.p', ['b']),
  hive.allPartitions('db.p'),
])('a partition served by %s', (...read) => {
  const [a, b] = [hive.partition('db.p', ['a']), hive.partition('db.p', ['b'])];

  test.each<Request>([
    hive.alterPartition('db.p', b),
    ['alter_partitions', { ...hive.names('db.p'), 3: [a, b] }],
    ['alter_partitions_req', { 1: { 2: 'db', 3: 'p', 4: [a, b] } }],
    ['rename_partition', { ...hive.names('db.p'), 3: ['b'], 4: { ...b, 1: ['z'] } }],
  ])('is guarded against %s, while its neighbour is free', async (...write) => {
    const { hms, cached, call, ok } = await scenario();
    await cached(read, read);
    hms.putPartition(hive.partition('db.p', ['b'], { location: 'file:/moved' }));
    await ok(hive.alterPartition('db.p', a));
    expect(await call(write)).toMatchObject({
      field: 2,
      error: expect.stringContaining('partition (b) of db.p: its location'),
    });
  });
});

test('a refusal does not clear the way for undoing a change that came after it', async () => {
  const wide = (...columns: string[]) => hive.table('db.t', { location: 'file:/t', columns });
  const { hms, call, cached } = await afterOutsideChange(wide('a', 'b', 'c'));
  await call(alter(COMMENTED));
  await cached(TABLE, TABLE);
  hms.tables.get('db.t')!.table = wide('a', 'b', 'c', 'd');
  expect(
    (await call(alter(hive.withParameter(wide('a', 'b', 'c'), 'comment', 'mine')))).error,
  ).toContain('column "d"');
});

test('an outside change is guarded though the proxy had changed the same fact before it', async () => {
  const { hms, ok, call } = await afterOutsideChange(OLD);
  await ok(alter(COMMENTED));
  hms.tables.get('db.t')!.table = hive.withParameter(OLD, 'comment', 'theirs');
  expect((await call(alter(OLD))).error).toContain('parameter "comment"');
});
