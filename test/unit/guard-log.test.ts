import { expect, test } from 'vitest';
import type { Request } from '../support/client.js';
import type { Fields } from '../support/codec.js';
import { following } from '../support/following.js';
import * as hive from '../support/hive.js';

const TABLE = hive.getTable('db.t');
const OLD = hive.table('db.t', { location: 'file:/t' });
const WIDER = hive.table('db.t', { location: 'file:/t', columns: ['a', 'c'] });
const COMMENTED = hive.withParameter(OLD, 'comment', 'mine');
const alter = (table: Fields) => hive.alterTable('db.t', table);

test('on an exact log, a check takes the place of the read, unless it finds a change', async () => {
  const { hms, cached, call } = await following();
  await cached(TABLE, TABLE);
  hms.takeCalls();
  await call(alter(COMMENTED));
  expect(hms.takeCalls()).toEqual(['alter_table']);
  hms.log('ALTER_TABLE', 'db.t');
  await cached(TABLE, TABLE);
  hms.tables.get('db.t')!.table = WIDER;
  hms.log('ALTER_TABLE', 'db.t');
  expect((await call(alter(COMMENTED))).error).toContain('column "c"');
});

test('a poll of a log that is not exact clears nothing', async () => {
  const { hms, cached, call, poll } = await following('events', { version: '2.3.10' });
  await cached(TABLE, TABLE);
  await poll();
  hms.tables.get('db.t')!.table = WIDER;
  expect((await call(alter(OLD))).field).toBe(2);
});

test.each<Request>([
  ['get_function', { 1: 'db', 2: 'f' }],
  ['get_all_functions', {}],
])('a function that %s served is guarded, though the log shows no change', async (...read) => {
  const { hms, cached, call, poll } = await following();
  const served = { 1: 'f', 2: 'db', 3: 'a.Old' };
  hms.functions.set('f', served);
  await cached(read, read);
  hms.functions.set('f', { ...served, 3: 'a.New' });
  await poll();
  const { error } = await call(['alter_function', { 1: 'db', 2: 'F', 3: { ...served, 1: 'g' } }]);
  expect(error).toContain('function db.f: its class changed');
});
