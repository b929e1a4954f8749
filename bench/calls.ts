import { Client } from '../test/support/client.js';
import * as hive from '../test/support/hive.js';
import { seeded } from '../test/support/random.js';
import type { Metastore } from '../test/systems/metastore.js';
import { startProxy } from '../test/systems/proxy.js';
import { startValkey } from '../test/systems/valkey.js';
import { COLUMNS, samplePartition } from './data.js';
import { startScript } from './helpers.js';
import type { Started } from './helpers.js';
import { alternate, exchangesOf, load, range } from './measure.js';
import type { Report } from './report.js';

export const PER_CALL = '`get_table_req`, 16 clients, a connection per call';
export const KEPT = '`get_table_req`, 16 kept connections';
export const BATCHES = '100 partitions by name, 16 clients, a connection per call';

const DAYS = range(365).map((day) =>
  new Date(Date.UTC(2025, 0, 1 + day)).toISOString().slice(0, 10),
);
const TABLE_READS = range(20).map((index) => hive.getTable(`bench.table_${index}`));
const MANY_NEW = { clients: 16, reconnect: true };
const MANY_KEPT = { clients: 16, reconnect: false };

/** Makes the tables, and then warms the metastore's JVM for 30 seconds. */
export async function prepare(hms: Metastore) {
  const server = await Client.connect(hms.port);
  await server.ok(hive.createDatabase('bench'));
  for (const index of range(20))
    await server.ok(hive.createTable(`bench.table_${index}`, { columns: COLUMNS }));
  for (const table of ['bench.daily', 'bench.other']) {
    await server.ok(hive.createTable(table, { columns: COLUMNS, keys: ['ds'] }));
    await server.ok([
      'add_partitions',
      { 1: DAYS.map((day, serial) => samplePartition(table, day, serial)) },
    ]);
  }
  server.close();
  await load(hms.port, await exchangesOf(TABLE_READS, [hms.port]), { ...MANY_KEPT, ms: 10_000 });
  await load(hms.port, await exchangesOf([...TABLE_READS, ...batchReads(10)], [hms.port]), {
    ...MANY_NEW,
    ms: 20_000,
  });
}

function batchReads(count: number) {
  const random = seeded(1);
  const shuffled = () =>
    DAYS.map((day) => [random.below(1e9), day] as const).sort(([a], [b]) => a - b);
  return range(count).map(() =>
    hive.getPartitions(
      'bench.daily',
      shuffled()
        .slice(0, 100)
        .map(([, day]) => `ds=${day}`),
    ),
  );
}

export async function benchCalls(hms: Metastore, report: Report, started: Started) {
  const proxyWith = async (settings = {}) =>
    (await started.add(startProxy(hms.uri, settings))).port;
  const valkey = await started.add(startValkey());
  const sides = {
    HMS: hms.port,
    proxy: await proxyWith(),
    'bare server': (await started.add(startScript('bare-server.ts', hms.port))).port,
  };
  const modes = {
    'proxy, strict': await proxyWith({ 'cache.freshness': 'strict' }),
    'proxy, replicated': await proxyWith({ 'cluster.valkey-url': valkey.url }),
    'proxy, caching off': await proxyWith({ 'hive.metastore-cache-ttl': '0s' }),
  };
  const tables = await exchangesOf(TABLE_READS, Object.values({ ...sides, ...modes }));
  for (const port of Object.values(modes)) await load(port, tables, { ...MANY_NEW, ms: 2000 });

  const fresh = await alternate({ ...sides, ...modes }, tables, MANY_NEW, 7);
  report.timings(PER_CALL, fresh);
  report.result('Table hits, a connection per call', fresh.proxy.rate / fresh.HMS.rate, '× HMS', [
    '≥',
    80,
  ]);
  report.result(
    'The same',
    (100 * fresh.proxy.rate) / fresh['bare server'].rate,
    '% of the bare server',
    ['≥', 80],
  );

  const kept = await alternate(sides, tables, MANY_KEPT, 7);
  report.timings(KEPT, kept);
  report.result(
    'Table hits, kept connections',
    (100 * kept.proxy.rate) / kept['bare server'].rate,
    '% of the bare server',
    ['≥', 70],
  );

  const batches = await alternate(
    sides,
    await exchangesOf(batchReads(50), Object.values(sides)),
    MANY_NEW,
  );
  report.timings(BATCHES, batches);
  report.result(
    '100 cached partitions, in batches that differ and overlap',
    batches.proxy.rate / batches.HMS.rate,
    '× HMS',
    ['≥', 30],
  );
  report.result(
    '`strict` hits, a connection per call',
    fresh['proxy, strict'].rate / fresh.HMS.rate,
    '× HMS',
    ['≥', 25],
  );
  report.result(
    'Caching off, a connection per call',
    fresh['proxy, caching off'].rate / fresh.HMS.rate,
    '× HMS',
    ['≥', 4],
  );
  report.result(
    'Replicated hits, a connection per call',
    (100 * fresh['proxy, replicated'].rate) / fresh.proxy.rate,
    '% of a lone proxy',
  );

  // With room for one entry and twenty tables read in turn, each read misses, stores and evicts.
  const missing = {
    HMS: hms.port,
    proxy: await proxyWith({ 'hive.metastore-cache-maximum-size': '1' }),
  };
  await load(missing.proxy, tables, { clients: 4, reconnect: false, ms: 8000 });
  const misses = await alternate(missing, tables, { clients: 1, reconnect: false }, 7);
  report.timings('A miss, 1 kept connection', misses);
  report.result(
    'A miss on a kept connection',
    misses.proxy.p50 / misses.HMS.p50,
    "× HMS's latency",
    ['≤', 1.15],
  );

  // Two processes that are alike differ by a few percent, so each side has four.
  const counting: Record<string, number> = {};
  for (const index of range(8))
    counting[index] = await proxyWith({ 'advice.enabled': String(index % 2 === 0) });
  for (const port of Object.values(counting)) await load(port, tables, { ...MANY_KEPT, ms: 1000 });
  const rates = Object.values(await alternate(counting, tables, { ...MANY_KEPT, ms: 100 }, 31)).map(
    ({ rate }) => rate,
  );
  const [on, off] = [0, 1].map((side) =>
    rates.reduce((sum, rate, index) => sum + (index % 2 === side ? rate : 0), 0),
  );
  report.result(
    "The workload report's cost to hits on kept connections",
    100 * (1 - on / off),
    '%',
    ['<', 3],
  );
}
