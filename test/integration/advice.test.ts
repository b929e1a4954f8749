import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Client } from '../support/client.js';
import * as hive from '../support/hive.js';
import { IS_FULL_MATRIX } from '../systems/install.js';
import { startMetastore } from '../systems/metastore.js';
import { startProxy } from '../systems/proxy.js';
import { hiveCatalog, icebergCatalog, startTrino } from '../systems/trino.js';

test.runIf(IS_FULL_MATRIX)(
  'the report finds the badly written tables, its SQL merges their files, and Trino starts with its properties',
  async () => {
    const hms = await startMetastore({ version: '2.3' });
    onTestFinished(() => hms.stop());
    const proxy = await startProxy(hms.uri, { 'cache.freshness': 'ttl' });
    onTestFinished(() => proxy.stop());
    let trino = await startTrino({ hive: hiveCatalog(proxy.uri), ice: icebergCatalog(proxy.uri) });
    onTestFinished(() => trino.stop());
    const advice = () => proxy.admin.get('/v1/advice?workers=2');

    const tables = {
      bad: 'hive.default.bad',
      parted: 'hive.default.parted',
      icy: 'ice.default.icy',
      good: 'hive.default.good',
    };
    const rows = (where: string) =>
      `SELECT nationkey, 'x' AS k FROM tpch.tiny.nation WHERE ${where}`;
    await trino.sql(`CREATE TABLE ${tables.good} AS ${rows('nationkey < 9')}`);
    for (const table of [tables.bad, tables.parted, tables.icy]) {
      await trino.sql(
        `CREATE TABLE ${table} ${table === tables.parted ? "WITH (partitioned_by = ARRAY['k'])" : ''} AS ${rows('nationkey = 0')}`,
      );
      for (let key = 1; key < 9; key++)
        await trino.sql(`INSERT INTO ${table} ${rows(`nationkey = ${key}`)}`);
    }
    const files = async (table: string) =>
      (await trino.sql(`SELECT count(DISTINCT "$path"), count(*) FROM ${table}`))[0];
    for (const table of Object.values(tables))
      expect(await files(table)).toEqual([table === tables.good ? 1 : 9, 9]);

    // Trino 434 leaves no sizes on an Iceberg table. Add them, as Iceberg's own library does.
    expect((await advice()).coverage.objects_without_sizes).toBe(1);
    const client = await Client.connect(proxy.port);
    const { 1: icy } = await client.ok(hive.getTable('default.icy'));
    const [[count, bytes]] = await trino.sql(
      'SELECT count(*), sum(file_size_in_bytes) FROM ice.default."icy$files"',
    );
    const sizes = { numFiles: String(count), totalSize: String(bytes), numRows: '9' };
    const sized = { ...icy, 9: new Map([...icy[9], ...Object.entries(sizes)]) };
    const context = { 1: new Map([['DO_NOT_UPDATE_STATS', 'true']]) };
    await client.ok([
      'alter_table_with_environment_context',
      { ...hive.names('default.icy'), 3: sized, 4: context },
    ]);
    await files(tables.icy);

    const { layout } = await advice();
    const found = Object.fromEntries(
      layout.map(({ table_name, files, findings }) => [table_name, [files, findings[0].cause]]),
    );
    expect(found).toEqual({
      bad: [9, 'file_per_writer'],
      parted: [9, 'files_per_partition'],
      icy: [9, 'iceberg_small_files'],
    });
    for (const { table_name, findings } of layout) {
      await trino.script([...findings[0].writer_settings, ...findings[0].sql], {
        'X-Trino-Catalog': 'ice',
      });
      expect(await files(tables[table_name])).toEqual([1, 9]);
    }
    expect(
      readdirSync(join(hms.warehouse, 'bad')).filter((name) => !name.startsWith('.')),
    ).toHaveLength(1);
    await client.ok(hive.dropTable('default.icy'));
    expect((await advice()).layout).toEqual([]);

    await trino.sql(
      "CREATE TABLE hive.default.wide WITH (partitioned_by = ARRAY['k']) AS SELECT custkey, custkey % 85 AS k FROM tpch.tiny.customer",
    );
    await files('hive.default.wide');
    expect((await advice()).layout).toMatchObject([
      {
        table_name: 'wide',
        findings: [{ explanation: expect.stringContaining('added 85 partitions') }],
      },
    ]);

    for (let read = 0; read < 20; read++) await files(tables.good);
    const { properties } = (await advice()).file_status_cache;
    expect(properties[0]).toContain('default.good');
    const suggested = Object.fromEntries(
      [...properties, 'hive.fs.cache.max-size=2000'].map((line) => line.split('=')),
    );
    await trino.stop();
    trino = await startTrino({ hive: hiveCatalog(proxy.uri, suggested) });
    expect(await files(tables.good)).toEqual([1, 9]);
  },
);
