import { expect, test } from 'vitest';
import { encodeMessage } from '../../src/wire/message-writer.js';
import { Type } from '../../src/wire/protocol.js';
import { containerHead, fieldHead, STOP } from '../../src/wire/splice.js';
import { callBytes } from '../support/client.js';
import type { Request } from '../support/client.js';
import { encode } from '../support/codec.js';
import { MINUTE, SECOND } from '../support/fake-clock.js';
import * as hive from '../support/hive.js';
import { scenario, until } from '../support/scenario.js';
import { result } from '../support/scripted-metastore.js';

const MB = 2 ** 20;
const listing = (serial: number): Request => ['get_tables', { 1: 'db', 2: String(serial) }];
const namesFor = (pattern: string, megabytes: number) =>
  Array.from({ length: megabytes * 16 }, (_, index) =>
    `${pattern} ${index} `.padEnd(64 << 10, 'x'),
  );

/** `get_tables` answers with that many megabytes, which differ by pattern. `peak` is of the budget. */
async function withListings(megabytes: number, settings = {}) {
  const run = await scenario({ 'thrift.max-buffered-size': '24MB', ...settings });
  const replyTo = (pattern: string) => result({ 0: namesFor(pattern, megabytes) });
  run.hms.scripts.set('get_tables', ({ args }) => replyTo(args[2]));
  const { budget } = run.parts;
  const add = budget.add.bind(budget);
  let peak = 0;
  budget.add = (bytes) => (add(bytes), void (peak = Math.max(peak, budget.used)));
  const fetch = async (serial: number, framed = false) => {
    const client = await run.connect({ framed });
    const { body } = await client.send('get_tables', encode(listing(serial)[1]));
    client.close();
    return body.equals(replyTo(String(serial)).body);
  };
  const drained = () => until(() => budget.used === 0 && run.parts.upstream.pool.busy === 0);
  return { ...run, fetch, drained, peakMb: () => peak / MB };
}

const serials = (count: number) => Array.from({ length: count }, (_, serial) => serial);

test.each([
  ['unframed', false, '10m'],
  ['unframed', false, '0s'],
  ['framed', true, '10m'],
  ['framed', true, '0s'],
])(
  'listings of five times the budget all reach %s clients whole (%s, TTL %s)',
  async (_, framed, ttl) => {
    const { fetch, drained, peakMb } = await withListings(6, { 'hive.metastore-cache-ttl': ttl });
    expect(await Promise.all(serials(20).map((serial) => fetch(serial, framed)))).not.toContain(
      false,
    );
    expect(peakMb()).toBeLessThan(24);
    await drained();
  },
);

test('a large listing is stored while there is room, and one over cache.max-reply-size is streamed to each reader', async () => {
  const roomy = await withListings(3);
  expect(await roomy.cached(listing(1), listing(1))).toEqual([false, true]);
  const { fetch, drained, peakMb, cached } = await withListings(40, {
    'cache.max-reply-size': '1MB',
  });
  expect(await Promise.all([fetch(1), fetch(1), fetch(1)])).toEqual([true, true, true]);
  expect([peakMb() < 6, await cached(listing(1))]).toEqual([true, [false]]);
  await drained();
});

test('a reply that a framed client could get only past the budget fails with the cause', async () => {
  const { connect, drained } = await withListings(30);
  expect((await (await connect({ framed: true })).call(listing(1))).error).toContain(
    'thrift.max-buffered-size',
  );
  await drained();
});

test.each(['leaves', 'stops reading'])(
  'a client that %s during a stream frees its metastore connection',
  async (fault) => {
    const { connect, parts, clock, drained, fetch, hms } = await withListings(40, {
      'hive.metastore-cache-ttl': '0s',
    });
    const client = await connect();
    client.socket.write(callBytes(listing(1)));
    await new Promise((began) => client.socket.once('data', () => began(client.socket.pause())));
    if (fault === 'leaves') client.close();
    await until(
      () => (clock.advance(fault === 'leaves' ? 0 : SECOND), parts.listener.connections === 0),
    );
    await drained();
    expect([
      await fetch(2),
      parts.upstream.servers.anyUp,
      hms.callsOf('get_tables').length,
    ]).toEqual([true, true, 2]);
  },
);

test('a stream that breaks off closes its client', async () => {
  const { hms, call, drained, logs } = await withListings(4, { 'hive.metastore-cache-ttl': '0s' });
  hms.once('get_tables', ({ socket }) => {
    const whole = encodeMessage({
      name: 'get_tables',
      seqId: 1,
      ...result({ 0: namesFor('', 4) }),
    });
    return void socket.end(whole.subarray(0, 3 * MB));
  });
  await expect(call(listing(1))).rejects.toThrow('closed');
  expect(logs).toMatchObject([{ reason: 'metastore_hung_up' }]);
  await drained();
});

test('hits that nobody reads hold one copy of a listing, and only the packed parts of a batch', async () => {
  const { hms, ok, connect, parts, peakMb, clock, drained } = await withListings(7, {
    'thrift.max-buffered-size': '100MB',
  });
  const values = serials(1000).map((serial) => [String(serial)]);
  hms.put(
    'db.p',
    { keys: ['k'], columns: serials(400).map((serial) => `column${serial}`) },
    values,
  );
  const batch = hive.getPartitions(
    'db.p',
    values.map(([value]) => `k=${value}`),
  );
  const loaded = await ok(batch);
  await ok(listing(1));
  for (const serial of serials(40))
    (await connect()).socket.pause().write(callBytes(serial % 2 ? batch : listing(1)));
  await until(() => parts.callTimes.byOutcome.hit.count === 40);
  for (const framed of [false, true])
    expect(await (await connect({ framed })).ok(batch)).toEqual(loaded);
  expect([parts.callTimes.byOutcome.hit.count, peakMb() < 25]).toEqual([42, true]);
  await until(() => (clock.advance(SECOND), parts.listener.rejections.get('not_reading') === 40));
  await drained();
});

test('with no room left, a large hit or batch is relayed instead, and small ones go on', async () => {
  const { cached, parts, fetch, admin } = await withListings(3);
  const batch = hive.getPartitions(
    'db.p',
    serials(100).map((serial) => `k=${serial}`),
  );
  const reads = [listing(1), batch, hive.getTable('db.t')];
  await cached(...reads);
  parts.budget.add(13 * MB);
  expect([await cached(...reads), await fetch(1)]).toEqual([[false, false, true], true]);
  expect(await admin.metric('bypassed_reads_total{reason="memory"}')).toBe(3);
  parts.budget.add(-13 * MB);
  expect(await cached(...reads)).toEqual([true, true, true]);
});

test('a batch whose missing part is too large to split is asked for whole', async () => {
  const { hms, ok, drained } = await withListings(1, { 'cache.max-reply-size': '1kB' });
  await ok(hive.getPartitions('db.p', ['k=a']));
  hms.putPartition(hive.partition('db.p', ['b'], { location: 'x'.repeat(MB) }));
  expect(await ok(hive.getPartitions('db.p', ['k=a', 'k=b']))).toHaveLength(2);
  await drained();
});

const largeWrite = (serial: number, megabytes: number) =>
  hive.createTable(`db.n${serial}`, { location: 'x'.repeat(megabytes * MB) });

test('large calls of five times the budget take turns, and all are carried out', async () => {
  const { ok, hms, peakMb, drained } = await withListings(1);
  hms.recording = false;
  await Promise.all(serials(20).map((serial) => ok(largeWrite(serial, 6))));
  expect([hms.tables.size, peakMb() < 24]).toEqual([22, true]);
  await drained();
});

test('a large call that finds no room for the stall timeout is closed, and small ones go on meanwhile', async () => {
  const { call, ok, parts, clock, logs, hms, drained } = await withListings(1);
  parts.budget.add(13 * MB);
  const refused = expect(call(largeWrite(1, 2))).rejects.toThrow('closed');
  await until(() => parts.budget.waiting === 1);
  await ok(hive.createTable('db.small'));
  clock.advance(MINUTE);
  await refused;
  expect([logs.at(-1).cause, hms.tables.has('db.n1')]).toEqual([
    expect.stringContaining('found no room'),
    false,
  ]);
  parts.budget.add(-13 * MB);
  await drained();
});

test('tiny calls that queue up count for what they cost', async () => {
  const { hms, connect, parts, peakMb } = await withListings(1, {
    'thrift.max-buffered-size': '1MB',
  });
  hms.scripts.set('getName', () => undefined);
  const flood = Buffer.concat(serials(4000).map(() => callBytes(['getName', {}])));
  for (let count = 0; count < 30; count++) (await connect()).socket.write(flood);
  await until(() => parts.listener.rejections.get('too_much_buffered')! >= 10);
  expect(peakMb()).toBeLessThan(20);
});

const emptyStructs = (count: number) =>
  Buffer.concat([containerHead([Type.STRUCT], count), Buffer.alloc(count)]);
const inField = (id: number, type: number, value: Buffer, before = {}) =>
  Buffer.concat([encode(before).subarray(0, -1), fieldHead(type, id), value, STOP]);

test.each<[string, (list: Buffer) => Buffer]>([
  ['add_partitions', (list) => inField(1, Type.LIST, list)],
  [
    'add_partitions_req',
    (list) => inField(1, Type.STRUCT, inField(3, Type.LIST, list, hive.names('db.p'))),
  ],
  ['alter_partitions', (list) => inField(3, Type.LIST, list, hive.names('db.p'))],
  ['lock', (list) => inField(1, Type.STRUCT, inField(1, Type.LIST, list))],
])(
  '%s of many empty structs is relayed, while other calls go on and keep their hits',
  async (method, bodyOf) => {
    const { hms, connect, cached, parts } = await withListings(1);
    hms.scripts.set(method, () => result({ 3: { 1: 'no name' } }));
    await cached(hive.getTable('db.t'));
    let turns = 0;
    const sending = (await connect()).send(method, bodyOf(emptyStructs(300_000)));
    await until(() => parts.budget.used > 300_000);
    await until(() => ++turns && parts.upstream.calls.write > 0);
    await sending;
    expect([turns > 10, await cached(hive.getTable('db.t'))]).toEqual([true, [true]]);
  },
);

test('a write of more partitions than can be listed is still guarded', async () => {
  const { hms, ok, call } = await withListings(1, { 'thrift.max-buffered-size': '100MB' });
  const read = hive.getPartitions('db.p', ['k=a']);
  await ok(read);
  const [served] = await ok(read);
  hms.putPartition(hive.partition('db.p', ['a'], { location: 'file:/moved' }));
  const others = serials(21_000).map((serial) => ({ 1: [String(serial)] }));
  const { error } = await call([
    'alter_partitions',
    { ...hive.names('db.p'), 3: [...others, served] },
  ]);
  expect(error).toContain('refused to alter partition (a)');
});

test('a write that is far larger than the stale table that it alters is not compared, and not sent', async () => {
  const { hms, ok, call } = await withListings(1);
  for (let read = 0; read < 2; read++) await ok(hive.getTable('db.t'));
  hms.put('db.t', { columns: ['a', 'b'] });
  const { error } = await call(
    hive.alterTable('db.t', hive.table('db.t', { location: 'x'.repeat(MB) })),
  );
  expect(error).toMatch(/too large to be compared.*not sent/);
});
