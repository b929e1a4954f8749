import { describe, expect, test } from 'vitest';
import { encodeMessage } from '../../src/wire/message-writer.js';
import { MINUTE, SECOND } from '../support/fake-clock.js';
import * as hive from '../support/hive.js';
import { scenario, scriptedMetastore, until } from '../support/scenario.js';
import { applicationError, result } from '../support/scripted-metastore.js';
import type { Script } from '../support/scripted-metastore.js';

const TABLE = hive.getTable('db.t');
const LIST = hive.listTables('db');
const WRITE = hive.createTable('db.n');
const hangUp: Script = ({ socket }) => void socket.destroy();
const retryable = (cause: string) => ({
  applicationError: 6,
  error: expect.stringContaining(cause),
});

async function twoMetastores(settings = {}) {
  const [hms, second] = [await scriptedMetastore(), await scriptedMetastore()];
  return {
    second,
    ...(await scenario({ 'hive.metastore.uri': `${hms.uri},${second.uri}`, ...settings }, { hms })),
  };
}

describe('with the metastore down', () => {
  test('hits go on, misses and writes fail at once with the cause, and recovery needs no restart', async () => {
    const { hms, ok, call, cached, parts, logs } = await scenario();
    await cached(TABLE, hive.getTable('db.p'));
    await hms.stop();
    await until(() => parts.upstream.pool.idle === 0);
    expect(await cached(TABLE)).toEqual([true]);
    expect(await call(LIST)).toMatchObject(retryable('ECONNREFUSED'));
    expect(await call(hive.dropTable('db.p'))).toMatchObject(retryable('The write was not sent'));
    await hms.start();
    expect(await ok(LIST)).toEqual(['p', 't']);
    expect(await cached(hive.getTable('db.p'), hive.getTable('db.p'))).toEqual([false, true]);
    expect(logs.map(({ msg }) => msg)).toEqual([
      expect.stringContaining('unreachable'),
      expect.stringContaining('reachable again'),
    ]);
  });

  test('the proxy starts, says so, and notices the return by itself', async () => {
    const hms = await scriptedMetastore();
    await hms.stop();
    const { admin, clock, logs } = await scenario({}, { hms });
    expect(logs[0].msg).toContain('unreachable');
    expect([(await admin.request('/readyz')).status, await admin.metric('upstream_up')]).toEqual([
      200, 0,
    ]);
    await hms.start();
    clock.advance(SECOND);
    await until(async () => (await admin.metric('upstream_up')) === 1);
  });

  test('serve-stale-for answers past the TTL for that long, but never with "not found"', async () => {
    const { hms, clock, call, cached } = await scenario({ 'cache.serve-stale-for': '5m' });
    const reads = [TABLE, hive.getPartitions('db.p', ['k=a', 'k=b']), hive.getTable('db.none')];
    await cached(...reads);
    await hms.stop();
    const errors = () =>
      Promise.all(reads.map(async (read) => (await call(read)).applicationError));
    clock.advance(15 * MINUTE - 1);
    expect(await errors()).toEqual([undefined, undefined, 6]);
    clock.advance(1);
    expect(await errors()).toEqual([6, 6, 6]);
  });

  test('serve-stale-for hides neither an error from the metastore nor a write', async () => {
    const { hms, clock, call, ok } = await scenario({ 'cache.serve-stale-for': '1h' });
    await ok(TABLE);
    clock.advance(11 * MINUTE);
    hms.once('get_table_req', () => result({ 1: { 1: 'denied' } }));
    expect((await call(TABLE)).error).toBe('denied');
    await ok(hive.dropTable('db.t'));
    await hms.stop();
    expect((await call(TABLE)).applicationError).toBe(6);
  });
});

describe('a lost connection', () => {
  test('is retried for a read', async () => {
    const { hms, ok } = await scenario();
    hms.once('get_all_tables', hangUp);
    expect(await ok(LIST)).toEqual(['p', 't']);
  });

  test.each([
    WRITE,
    ['unlock', { 1: { 1: 1n } }],
    ['get_delegation_token', { 1: 'a' }],
    ['get_future', {}],
  ] as const)('is never retried for %s, on any server', async (...request) => {
    const { hms, second, call } = await twoMetastores();
    hms.once(request[0], hangUp);
    await expect(call(request)).rejects.toThrow('closed');
    expect([hms.takeCalls(), second.takeCalls()]).toEqual([[request[0]], []]);
  });

  test('cannot swallow a write by having died unnoticed in the pool', async () => {
    const { hms, ok, clock } = await scenario();
    await ok(LIST);
    clock.advance(30 * SECOND);
    await ok(WRITE);
    expect(hms.callsOf('create_table')[0].socket).not.toBe(hms.callsOf('get_all_tables')[0].socket);
  });
});

describe('several URIs', () => {
  test('calls move to the second while the first is down, and back after', async () => {
    const { hms, second, ok, clock, parts } = await twoMetastores();
    await hms.stop();
    await ok(WRITE, 'ann');
    expect(second.takeCalls()).toEqual(['create_table']);
    await hms.start();
    clock.advance(SECOND);
    await until(() => !parts.upstream.servers.all[0].failure);
    await ok(LIST, 'bob');
    expect(hms.takeCalls()).toEqual(['get_all_tables']);
  });

  test('a read that hangs on the first is sent to the second', async () => {
    const { hms, begin, clock } = await twoMetastores();
    hms.scripts.set('*', () => undefined);
    const { reply } = await begin(LIST);
    for (const method of ['get_all_tables', 'getStatus']) {
      await until(() => hms.callsOf(method).length > 0);
      clock.advance(5 * SECOND);
    }
    expect((await reply).value).toEqual(['p', 't']);
  });
});

describe('a silent metastore', () => {
  test('is given up after a probe; then hits go on and misses fail at once, until it answers', async () => {
    const { hms, begin, call, ok, cached, clock, parts } = await scenario();
    await ok(TABLE);
    hms.scripts.set('*', () => undefined);
    const { reply } = await begin(LIST);
    for (const method of ['get_all_tables', 'getStatus']) {
      await until(() => hms.callsOf(method).length > 0);
      clock.advance(5 * SECOND);
    }
    expect(await reply).toMatchObject(retryable('stopped answering'));
    expect(await call(LIST)).toMatchObject(retryable('no reply within'));
    expect(await cached(TABLE)).toEqual([true]);
    hms.scripts.clear();
    await until(() => (clock.advance(100), parts.upstream.servers.anyUp));
    await ok(LIST);
  });

  test('that answers probes is awaited up to the read timeout, and its late reply reaches nobody', async () => {
    const { hms, begin, ok, clock, parts } = await scenario({
      'hive.metastore.thrift.client.read-timeout': '20s',
      'metastore.max-connections': '1',
    });
    const gate = hms.gate('get_table_req');
    const { reply } = await begin(TABLE);
    await gate.arrived;
    for (let step = 0; step < 4; step++) {
      expect(parts.upstream.pool.busy).toBe(1);
      clock.advance(5 * SECOND);
      await parts.upstream.servers.all[0].probing;
    }
    expect(await reply).toMatchObject(retryable('no reply within 20000 ms'));
    await gate.open();
    expect((await ok(hive.getTable('db.p')))[1][1]).toBe('p');
  });
});

test('a full queue refuses at once, and a waiting call gives up at the queue timeout', async () => {
  const { hms, begin, call, clock, admin } = await scenario({
    'metastore.max-connections': '1',
    'metastore.max-queued-calls': '1',
    'metastore.queue-timeout': '1s',
  });
  const gate = hms.gate('get_table_req');
  await begin(TABLE);
  await gate.arrived;
  const waiting = await begin(WRITE);
  expect(await call(LIST)).toMatchObject(retryable('1 calls are waiting'));
  clock.advance(SECOND);
  expect(await waiting.reply).toMatchObject(
    retryable('busy after 1000 ms. The write was not sent'),
  );
  expect([
    await admin.metric('pool_waits_total'),
    await admin.metric('pool_wait_seconds_total'),
  ]).toEqual([1, 1]);
});

test('unused connections are closed', async () => {
  const { hms, ok, clock, parts } = await scenario();
  await ok(LIST);
  clock.advance(3 * MINUTE);
  expect(parts.upstream.pool.idle).toBe(0);
  await until(() => hms.sockets.size === 0);
});

describe('a bad reply', () => {
  const reply = (name: string, seqId: number, body = result({ 0: ['wrong'] }).body, type = 2) =>
    encodeMessage({ name, seqId, type, body });

  test.each([
    ['HTTP', Buffer.from('HTTP/1.1 400 Bad Request\r\n\r\n'), 'speaks HTTP'],
    ['an unknown type', reply('get_all_tables', 1, Buffer.of(99, 0, 0, 0)), 'not a Thrift type'],
    [
      'a huge length',
      reply('get_all_tables', 1, Buffer.of(11, 0, 0, 0x7f, 0xff, 0xff, 0xff)),
      'does not fit',
    ],
    ['another sequence id', reply('get_all_tables', 9), 'another call'],
    ['another name', reply('get_tables', 1), 'another call'],
    ['a call', reply('get_all_tables', 1, undefined, 1), 'another call'],
  ])('with %s fails its call with the cause, and is not stored', async (_, bytes, cause) => {
    const { hms, call, ok } = await scenario();
    hms.once('get_all_tables', ({ socket }) => void socket.write(bytes));
    expect(await call(LIST)).toMatchObject(retryable(cause));
    expect(await ok(LIST)).toEqual(['p', 't']);
  });

  test('to a write leaves its outcome unknown', async () => {
    const { hms, call, admin } = await scenario();
    hms.once('create_table', ({ socket }) => void socket.write('garbage!'));
    await expect(call(WRITE)).rejects.toThrow('closed');
    expect(await admin.metric('quarantined_writes')).toBe(1);
  });

  test('that nobody asked for, or a protocol error, costs the connection its place in the pool', async () => {
    const { hms, ok, call, parts } = await scenario();
    await ok(LIST);
    hms.callsOf('get_all_tables')[0].socket.write(reply('get_all_tables', 2));
    await until(() => parts.upstream.pool.idle === 0);
    hms.once('get_table_req', () => applicationError('Required field missing', 7));
    expect((await call(TABLE)).applicationError).toBe(7);
    expect(parts.upstream.pool.idle).toBe(0);
  });
});
