import type { Metastore } from '../test/systems/metastore.js';
import { startProxy } from '../test/systems/proxy.js';
import { hiveCatalog, startTrino } from '../test/systems/trino.js';
import { startScript } from './helpers.js';
import type { Started } from './helpers.js';
import { median, quantile, range, timed } from './measure.js';
import type { Report } from './report.js';

const OWN_CACHE = { 'hive.metastore-cache-ttl': '1h', 'hive.metastore-stats-cache-ttl': '1h' };
const COLD_CATALOGS = 5;

const join = (catalog: string, table = 'daily') =>
  `EXPLAIN SELECT a.col_1, count(*) FROM ${catalog}.bench.${table} a JOIN ${catalog}.bench.${table} b ON a.col_0 = b.col_0 AND a.ds = b.ds GROUP BY 1`;
const summary = (times: number[]) => ({ p50: median(times), p99: quantile(times, 0.99) });

export async function benchPlanning(hms: Metastore, report: Report, started: Started) {
  const proxy = await started.add(startProxy(hms.uri, { 'hive.metastore-cache-ttl': '1h' }));
  const bare = await started.add(startScript('bare-server.ts', hms.port));
  const catalogs = {
    direct: hiveCatalog(hms.uri),
    own: hiveCatalog(hms.uri, OWN_CACHE),
    proxied: hiveCatalog(proxy.uri),
    bare: hiveCatalog(bare.uri),
  };

  const first = await started.add(startTrino(catalogs, { optimize: true }));
  const times = {
    direct: [] as number[],
    own: [] as number[],
    proxied: [] as number[],
    bare: [] as number[],
  };
  for (let round = -60; round < 60; round++) {
    const order = Object.keys(times);
    for (const catalog of round % 2 ? order.reverse() : order) {
      const ms = await timed(() => first.sql(join(catalog)));
      if (round >= 0) times[catalog].push(ms);
    }
  }
  await first.stop();
  const warm = {
    HMS: summary(times.direct),
    "Trino's own cache": summary(times.own),
    proxy: summary(times.proxied),
    'bare server': summary(times.bare),
  };
  report.timings('Trino plans a join over 365 partitions, warm', warm);
  report.result(
    'Trino plans a join over 365 partitions, warm',
    warm.proxy.p50 / warm["Trino's own cache"].p50,
    '× its time with its own cache',
    ['≤', 1.1],
  );

  // Each catalog has a cache of its own, so each gives one more first query. The JVM is warmed on
  // another table, or its compiler would be all that is measured.
  const cold = range(COLD_CATALOGS).flatMap(
    (index) =>
      [
        [`own${index}`, catalogs.own],
        [`proxied${index}`, catalogs.proxied],
      ] as const,
  );
  const second = await started.add(startTrino(Object.fromEntries(cold), { optimize: true }));
  for (let round = 0; round < 3; round++)
    for (const [catalog] of cold) await second.sql(join(catalog, 'other'));
  const firsts = { own: [] as number[], proxied: [] as number[] };
  for (const [catalog] of cold)
    firsts[catalog.slice(0, -1)].push(await timed(() => second.sql(join(catalog))));
  report.timings('The same as the first query of a restarted Trino', {
    "Trino's own cache": { p50: median(firsts.own) },
    proxy: { p50: median(firsts.proxied) },
  });
  report.result(
    'The same as the first query of a restarted Trino',
    median(firsts.proxied) / median(firsts.own),
    '× its time with its own cache',
  );
}
