import { Client } from '../../test/support/client.js';
import * as hive from '../../test/support/hive.js';
import { seeded } from '../../test/support/random.js';
import type { Metastore } from '../../test/systems/metastore.js';
import type { Trino } from '../../test/systems/trino.js';
import { COLUMNS } from '../data.js';
import { range } from '../measure.js';

/** One statement. `$s` stands for the side, where each side needs tables of its own to write to. */
export interface Step {
  sql: string;
  user?: string;
  /** A statement whose time is left out, or taken whole because it reads metadata as it runs. */
  kind?: 'write' | 'browse';
}

export interface Workload {
  name: string;
  engine: 'hive' | 'impersonated' | 'iceberg' | 'spark';
  /** Pass 0 is the first pass, and pass 1 is measured. */
  steps(pass: number): Step[];
}

const day = (serial: number) => new Date(Date.UTC(2025, 0, 1 + serial)).toISOString().slice(0, 10);
const REGIONS = ['asia', 'eu', 'us'];
const write = (sql: string): Step => ({ sql, kind: 'write' });
const browse = (sql: string): Step => ({ sql, kind: 'browse' });

function dateRange(pass: number, serial: number, days: number) {
  const random = seeded(1000 * pass + serial + 1);
  const first = random.below(days - 14);
  return `ds BETWEEN '${day(first)}' AND '${day(first + 1 + random.below(13))}'`;
}

/** A join, so that Trino asks for statistics. */
const report = (table: string, where: string): Step => ({
  sql: `SELECT d.col_1, count(*) FROM ${table} f JOIN work.dim d ON f.col_0 = d.col_0 WHERE ${where} GROUP BY 1`,
});

const browsing = (schema: string) => [
  browse('SHOW SCHEMAS'),
  browse(`SHOW TABLES FROM ${schema}`),
  browse(`SELECT * FROM information_schema.columns WHERE table_schema = '${schema}'`),
  ...range(30).map((serial) => browse(`DESCRIBE ${schema}.t${serial}`)),
];

export const WORKLOADS: Workload[] = [
  {
    name: 'Trino, 30 new date ranges',
    engine: 'hive',
    steps: (pass) =>
      range(30).map((serial) =>
        serial % 3 === 0
          ? report(
              'work.regional',
              `${dateRange(pass, serial, 120)} AND region = '${REGIONS[serial % 2]}'`,
            )
          : report('work.daily', dateRange(pass, serial, 365)),
      ),
  },
  {
    name: 'Trino, browsing 30 tables',
    engine: 'hive',
    steps: () => browsing('shelf'),
  },
  {
    name: 'Trino, 20 impersonated users, first pass included',
    engine: 'impersonated',
    // The measured pass has new users and a table that no cache has seen.
    steps: (pass) =>
      range(pass === 0 ? 3 : 20).flatMap((user) =>
        range(3).map((serial) => ({
          ...report(`work.shared_${pass}`, dateRange(0, serial, 60)),
          user: `user_${pass}_${user}`,
        })),
      ),
  },
  {
    name: 'Trino on Iceberg, 24 queries and 3 commits',
    engine: 'iceberg',
    steps: (pass) =>
      range(pass === 0 ? 8 : 24).flatMap((serial) => [
        { sql: `SELECT count(*) FROM lake_$s.facts a JOIN lake.t${serial % 8} b ON a.id = b.id` },
        ...(serial % 8 === 4 ? [write(`INSERT INTO lake_$s.facts VALUES (${serial})`)] : []),
      ]),
  },
  {
    name: 'Trino on Iceberg, browsing 30 tables twice',
    engine: 'iceberg',
    steps: (pass) => range(pass + 1).flatMap(() => browsing('lake')),
  },
  {
    name: 'Trino on Hive ACID, 10 reads and an insert',
    engine: 'hive',
    steps: (pass) =>
      range(pass === 0 ? 6 : 10).flatMap((serial) => [
        { sql: 'SELECT count(*) FROM etl_$s.acid' },
        ...(serial === 4 ? [write('INSERT INTO etl_$s.acid VALUES (1)')] : []),
      ]),
  },
  {
    name: 'Trino, a dbt-like run',
    engine: 'hive',
    steps: () =>
      range(3).flatMap((model) => [
        browse(`SELECT table_name FROM information_schema.tables WHERE table_schema = 'etl_$s'`),
        write(
          `CREATE TABLE etl_$s.next AS SELECT col_0 FROM work.daily WHERE ds = '${day(model)}'`,
        ),
        write(`DROP TABLE IF EXISTS etl_$s.model_${model}`),
        write(`ALTER TABLE etl_$s.next RENAME TO etl_$s.model_${model}`),
        write(`CREATE OR REPLACE VIEW etl_$s.view_${model} AS SELECT * FROM etl_$s.model_${model}`),
        { sql: `SELECT count(*) FROM etl_$s.view_${model} WHERE col_0 IS NULL` },
        { sql: `SELECT count(DISTINCT col_0) FROM etl_$s.model_${model}` },
      ]),
  },
  {
    name: 'Trino, an ETL beside dashboards',
    engine: 'hive',
    steps: (pass) =>
      range(pass === 0 ? 2 : 5).flatMap((load) => [
        write(`INSERT INTO etl_$s.events (col_0, ds) VALUES ('x', '${day(60 + 5 * pass + load)}')`),
        ...[7, 14, 30, 60].map((days) => report('etl_$s.events', `ds >= '${day(60 - days)}'`)),
      ]),
  },
  {
    name: 'Spark, 30 new predicates',
    engine: 'spark',
    steps: (pass) =>
      range(pass === 0 ? 10 : 30).map((serial) => {
        const region = ['', ` AND region = 'eu'`, ` AND region IN ('us', 'asia')`][serial % 3];
        return {
          sql: `SELECT count(*) FROM work.sparked WHERE ${dateRange(pass, serial, 120)}${region}`,
        };
      }),
  },
];

/** Makes the tables directly. `trino` has the catalogs `hive_direct` and `iceberg_direct`. */
export async function createTables(hms: Metastore, trino: Trino, sides: string[]) {
  const server = await Client.connect(hms.port);
  const schemas = [
    'work',
    'shelf',
    'lake',
    ...sides.flatMap((side) => [`lake_${side}`, `etl_${side}`]),
  ];
  for (const schema of schemas) await server.ok(hive.createDatabase(schema));
  const partitioned = async (table: string, keys: string[], rows: string[][]) => {
    await server.ok(hive.createTable(table, { columns: COLUMNS, keys }));
    const parameters = { numRows: '1000', numFiles: '1', totalSize: '100000' };
    await server.ok(hive.addPartitions(table, rows, { columns: COLUMNS, parameters }));
  };
  const days = (count: number) => range(count).map((serial) => [day(serial)]);
  const byRegion = days(120).flatMap(([ds]) => REGIONS.map((region) => [ds, region]));
  await partitioned('work.daily', ['ds'], days(365));
  for (const table of ['work.regional', 'work.sparked'])
    await partitioned(table, ['ds', 'region'], byRegion);
  for (const table of [
    'work.shared_0',
    'work.shared_1',
    ...sides.map((side) => `etl_${side}.events`),
  ])
    await partitioned(table, ['ds'], days(60));
  for (const table of ['work.dim', ...range(30).map((serial) => `shelf.t${serial}`)])
    await server.ok(hive.createTable(table, { columns: COLUMNS }));
  server.close();

  for (const table of [
    ...range(30).map((n) => `lake.t${n}`),
    ...sides.map((side) => `lake_${side}.facts`),
  ])
    await trino.sql(`CREATE TABLE iceberg_direct.${table} AS SELECT 1 AS id`);
  for (const side of sides)
    await trino.sql(
      `CREATE TABLE hive_direct.etl_${side}.acid (id int) WITH (transactional = true, format = 'ORC')`,
    );
}
