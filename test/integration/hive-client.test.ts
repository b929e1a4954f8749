import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startMetastore } from '../systems/metastore.js';
import type { Metastore } from '../systems/metastore.js';
import { startProxy } from '../systems/proxy.js';
import { runJava } from '../systems/service.js';

let hms: Metastore;
beforeAll(async () => void (hms = await startMetastore({ version: '4.2' })));
afterAll(() => hms?.stop());

test("Hive 4's own client sees the same through the proxy as directly, and its _req reads hit", async () => {
  const proxy = await startProxy(hms.uri, { 'log.level': 'debug' });
  onTestFinished(() => proxy.stop());
  const tour = async (uri: string) =>
    (await runJava('4.2', 'ClientTour.java', uri, 'tour'))
      .split('\n')
      .filter((line) => line.startsWith('saw '));

  const direct = await tour(hms.uri);
  expect(direct).toHaveLength(18);
  expect(await tour(proxy.uri)).toEqual(direct);

  const calls = proxy.daemon
    .log()
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const methods = (wanted: string) =>
    calls.filter(({ outcome }) => outcome === wanted).map(({ method }) => method);
  expect(methods('hit')).toEqual(
    expect.arrayContaining([
      'get_database_req',
      'get_table_req',
      'get_table_objects_by_name_req',
      'get_partitions_by_names_req',
    ]),
  );
  expect(methods('write')).toEqual(
    expect.arrayContaining([
      'create_table_req',
      'alter_table_req',
      'alter_partitions_req',
      'rename_partition_req',
      'drop_table_req',
    ]),
  );
  expect(await proxy.admin.metric('unknown_methods_total')).toBe(0);
});

test("500 of Hive 4's clients that each call setMetaConf are pooled and cached, with their own settings", async () => {
  const proxy = await startProxy(hms.uri, { 'cache.freshness': 'ttl' });
  onTestFinished(() => proxy.stop());
  expect(await runJava('4.2', 'ManyClients.java', proxy.uri, '500')).toContain('saw 500');
  expect(await proxy.admin.metric('hits_total{cache="database"}')).toBe(498);
  expect(await proxy.admin.metric('pool_connections')).toBeLessThan(5);
});
