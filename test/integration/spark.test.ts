import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Client } from '../support/client.js';
import * as hive from '../support/hive.js';
import { IS_FULL_MATRIX, matrix } from '../systems/install.js';
import { startMetastore } from '../systems/metastore.js';
import type { Metastore } from '../systems/metastore.js';
import { eventually } from '../systems/process.js';
import { startProxy } from '../systems/proxy.js';
import type { Proxy } from '../systems/proxy.js';
import { startPyIceberg, startSpark } from '../systems/python.js';
import type { Spark } from '../systems/python.js';
import { hiveCatalog, startTrino } from '../systems/trino.js';

const SCRIPT = [
  'CREATE DATABASE tour',
  'CREATE TABLE tour.t (id int, k string) USING hive PARTITIONED BY (k)',
  "INSERT INTO tour.t VALUES (1, 'a'), (2, 'a/b=c:d%'), (3, 'c')",
  "SELECT id FROM tour.t WHERE k IN ('a', 'a/b=c:d%') ORDER BY 1",
  "ALTER TABLE tour.t PARTITION (k = 'c') RENAME TO PARTITION (k = 'z')",
  "ALTER TABLE tour.t DROP PARTITION (k = 'a')",
  'SHOW PARTITIONS tour.t',
  "INSERT OVERWRITE tour.t PARTITION (k = 'z') VALUES (9)",
  'ANALYZE TABLE tour.t COMPUTE STATISTICS',
  'ALTER TABLE tour.t ADD COLUMNS (extra string)',
  'ALTER TABLE tour.t RENAME TO tour.renamed',
  'CREATE VIEW tour.v AS SELECT * FROM tour.renamed',
  'SELECT * FROM tour.v ORDER BY 1',
  'SHOW TABLES IN tour',
  'DROP VIEW tour.v',
  'DROP TABLE tour.renamed',
  'DROP DATABASE tour',
];

describe.each(matrix('4.2'))('Hive %s', (version) => {
  let hms: Metastore, blind: Proxy, translator: Proxy, proxied: Spark, outside: Spark;
  /** Where an old client goes to bypass the cache. Hive 4 cannot serve it without translation. */
  let outsideUri: string;
  const settingsFile = () => `${hms.warehouse}.properties`;

  beforeAll(async () => {
    hms = await startMetastore({ version });
    writeFileSync(settingsFile(), '');
    blind = await startProxy(
      hms.uri,
      { 'cache.freshness': 'ttl', 'hive.metastore-cache-ttl': '1h' },
      { args: ['--config', settingsFile()] },
    );
    translator = await startProxy(hms.uri, {
      'cache.freshness': 'ttl',
      'hive.metastore-cache-ttl': '0s',
    });
    outsideUri = version === '4.2' ? translator.uri : hms.uri;
    proxied = await startSpark(blind.uri, hms.warehouse);
    outside = await startSpark(outsideUri, hms.warehouse);
    await proxied.sql('CREATE DATABASE junk');
  });
  afterAll(async () => {
    await Promise.all([proxied, outside].map((each) => each?.stop()));
    await Promise.all([blind, translator, hms].map((each) => each?.stop()));
  });

  test('one Spark script gives the same results through the cache as past it', async () => {
    const run = async (spark: Spark) => {
      const results: unknown[] = [];
      for (const statement of SCRIPT) results.push(await spark.sql(statement));
      return results;
    };
    const results = await run(proxied);
    expect(results[12]).toEqual([
      [2, null, 'a/b=c:d%'],
      [9, null, 'z'],
    ]);
    expect(await run(outside)).toEqual(results);
    expect(await blind.admin.metric('hits_total')).toBeGreaterThan(100);
  });

  test.each([
    ['comment', "COMMENT ON TABLE $t IS 'noted'"],
    ['column', 'ALTER TABLE $t ADD COLUMNS (mine int)'],
  ])(
    "Spark's %s built on a stale read is refused, and succeeds when run again",
    async (name, statement) => {
      const table = `junk.stale_${name}`;
      await proxied.sql(`CREATE TABLE ${table} (id int) USING hive`);
      await proxied.sql(`DESCRIBE ${table}`);
      await outside.sql(`ALTER TABLE ${table} ADD COLUMNS (added int)`);
      const change = () => proxied.sql(statement.replace('$t', table));
      await expect(change()).rejects.toThrow(
        /hms-cache refused to alter table .*column "added".*Nothing was overwritten/,
      );
      await change();
      const server = await Client.connect(hms.port);
      const { 1: held } = await server.ok(hive.getTable(table));
      server.close();
      expect(hive.columnsOf(held)).toEqual(
        name === 'column' ? ['id', 'added', 'mine'] : ['id', 'added'],
      );
      expect(held[9].get('comment')).toBe(name === 'comment' ? 'noted' : undefined);
    },
  );

  test.each([
    ['text', 'USING hive'],
    ['orc', 'STORED AS ORC'],
    ['parquet', 'USING parquet'],
    ['partitioned', 'USING hive PARTITIONED BY (k)'],
  ])(
    "Spark's INSERT into a %s table after an outside ADD COLUMN succeeds, with the column and one new row there",
    async (name, clause) => {
      const table = `junk.carried_${name}`;
      await proxied.sql(`CREATE TABLE ${table} (id int, k string) ${clause}`);
      await proxied.sql(`INSERT INTO ${table} VALUES (1, 'a')`);
      await proxied.sql(`DESCRIBE ${table}`);
      await outside.sql(`ALTER TABLE ${table} ADD COLUMNS (added int)`);
      const carried = await blind.admin.metric('carried_over_writes_total');
      await proxied.sql(`INSERT INTO ${table} (id, k) VALUES (3, 'a')`);
      await outside.sql(`REFRESH TABLE ${table}`);
      expect(await outside.sql(`SELECT id, added FROM ${table} ORDER BY 1`)).toEqual([
        [1, null],
        [3, null],
      ]);
      // In the other cases Spark does not send the table back.
      expect((await blind.admin.metric('carried_over_writes_total')) - carried).toBe(
        name === 'text' ? 1 : 0,
      );
    },
  );

  test("Spark's INSERT after a change that may affect its files is refused, and leaves them in place", async () => {
    await proxied.sql('CREATE TABLE junk.refused (id int) USING hive');
    await proxied.sql('DESCRIBE junk.refused');
    await outside.sql("ALTER TABLE junk.refused SET TBLPROPERTIES ('unknown' = 'x')");
    await expect(proxied.sql('INSERT INTO junk.refused VALUES (3)')).rejects.toThrow(
      'parameter "unknown" changed',
    );
    expect(await outside.sql('SELECT id FROM junk.refused')).toEqual([[3]]);
  });

  test.each([
    ['plain', ''],
    ['parted', 'PARTITIONED BY (k)'],
  ])(
    "Spark's inserts into a %s table from both sides in turn are never refused",
    async (name, clause) => {
      await proxied.sql(`CREATE TABLE junk.${name} (id int, k string) USING hive ${clause}`);
      for (const spark of [proxied, outside, proxied, outside, proxied]) {
        await proxied.sql(`SELECT * FROM junk.${name}`);
        await spark.sql(`INSERT INTO junk.${name} VALUES (1, 'a')`);
      }
      expect(await proxied.sql(`SELECT count(*) FROM junk.${name}`)).toEqual([[5]]);
    },
  );

  test.runIf(IS_FULL_MATRIX)(
    'Trino sees, with no flush, a partition that Spark adds behind its proxy',
    async () => {
      const proxy = await startProxy(hms.uri);
      onTestFinished(() => proxy.stop());
      const trino = await startTrino({ hive: hiveCatalog(proxy.uri) });
      onTestFinished(() => trino.stop());
      await outside.sql('CREATE TABLE junk.fed (id int, k string) USING hive PARTITIONED BY (k)');
      await outside.sql("INSERT INTO junk.fed VALUES (1, 'a')");
      const ids = async () =>
        (await trino.sql('SELECT id FROM hive.junk.fed ORDER BY 1')).flat().join();
      await eventually(
        'a hit on the listing',
        async () =>
          (await ids()) === '1' &&
          (await proxy.admin.metric('hits_total{cache="partitionfilter"}')) > 0,
      );
      await outside.sql("INSERT INTO junk.fed VALUES (2, 'b')");
      await eventually('the new partition', async () => (await ids()) === '1,2');
      expect(await proxy.admin.metric('invalidations_total{source="flush"}')).toBe(0);
    },
  );

  test('two PyIceberg writers at once, one through the cache and one past it, lose no row', async () => {
    const writers = [
      await startPyIceberg(blind.uri, hms.warehouse),
      await startPyIceberg(outsideUri, hms.warehouse),
    ];
    for (const writer of writers) onTestFinished(() => writer.stop());
    await writers[0].ask('create', 'ice', 't');
    const ids = Array.from({ length: 16 }, (_, id) => id);
    await Promise.all(
      writers.map((writer, side) =>
        writer.ask(
          'append',
          'ice.t',
          ids.filter((id) => id % 2 === side),
        ),
      ),
    );
    for (const writer of writers) expect(await writer.ask('ids', 'ice.t')).toEqual(ids);
    expect(await writers[0].ask('tables', 'ice')).toEqual([['ice', 't']]);
    await writers[0].ask('drop', 'ice.t');
    expect(await writers[0].ask('tables', 'ice')).toEqual([]);
  });

  test("no column is lost when Spark's stale read sets off a refresh that finishes before its write", async () => {
    writeFileSync(settingsFile(), 'hive.metastore-refresh-interval=1ms');
    blind.daemon.child.kill('SIGHUP');
    await eventually('the reload', () => blind.daemon.log().includes('Reloaded'));
    const statements = [
      "COMMENT ON TABLE $t IS 'x'",
      'ALTER TABLE $t ADD COLUMNS (mine int)',
      'INSERT INTO $t (id) VALUES (2)',
    ];
    const server = await Client.connect(hms.port);
    for (const [index, statement] of statements.entries()) {
      const table = `junk.refreshed_${index}`;
      await proxied.sql(`CREATE TABLE ${table} (id int) USING hive`);
      await proxied.sql(`DESCRIBE ${table}`);
      await eventually(
        'the refreshes',
        async () => (await blind.admin.metric('pending_refreshes')) === 0,
      );
      await outside.sql(`ALTER TABLE ${table} ADD COLUMNS (added int)`);
      const change = () => proxied.sql(statement.replace('$t', table));
      await change().catch(
        (error: Error) => (expect(error.message).toContain('Nothing was overwritten'), change()),
      );
      expect(hive.columnsOf((await server.ok(hive.getTable(table)))[1])).toContain('added');
    }
    server.close();
    expect(await blind.admin.metric('refreshes_changed_total{cache="table"}')).toBeGreaterThan(0);
  });

  if (version === '4.2') {
    test('unmodified Spark fails on this server directly, and works through the proxy', async () => {
      await proxied.sql('CREATE TABLE junk.old USING hive AS SELECT 1 AS id');
      const direct = await startSpark(hms.uri, hms.warehouse);
      onTestFinished(() => direct.stop());
      await expect(direct.sql('SELECT * FROM junk.old')).rejects.toThrow(
        "Invalid method name: 'get_table'",
      );
      expect(await proxied.sql('SELECT * FROM junk.old')).toEqual([[1]]);
    });
  }
});
