import { buildAdvice } from '../advice/report.js';
import { splitCatalog } from '../hive/names.js';
import { jmxRow } from '../metrics/jmx.js';
import { FLUSH_VIEW } from '../read/sql/sql-schema.js';
import type { SqlContent } from '../read/sql/sql-schema.js';
import type { Rows } from '../read/sql/trino-views.js';
import { quoted, UsageError } from '../runtime/errors.js';
import { bypassesOf } from './calls.js';
import { FLUSH_REQUEST } from './flush-request.js';
import { flush } from './flush-route.js';
import { parseScope } from './flush-scope.js';
import { HttpError } from './http-error.js';
import { parseInput } from './input.js';
import type { AdminView } from './view.js';

/** Trino parses and plans every row of a view. */
const MOST_READ_TABLES = 100;
const TABLE_COLUMNS = {
  catalog_name: 'varchar',
  schema_name: 'varchar',
  table_name: 'varchar',
} as const;

function statistics({ policy }: AdminView): Rows {
  const row = jmxRow(policy.regions);
  const columns = Object.keys(row).map(
    (name) => [name, name.endsWith('rate') ? 'double' : 'bigint'] as const,
  );
  return { columns: Object.fromEntries(columns), rows: [Object.values(row)] };
}

function mostRead({ workload }: AdminView): Rows {
  return {
    columns: { ...TABLE_COLUMNS, reads: 'bigint' },
    rows: workload
      .mostRead(MOST_READ_TABLES)
      .map(({ name, reads }) => [name.catalog, name.database, name.table, reads]),
  };
}

function findings({ workload }: AdminView): Rows {
  const script = (statements: readonly string[]): string | null =>
    statements.map((statement) => `${statement};`).join('\n') || null;
  return {
    columns: {
      ...TABLE_COLUMNS,
      ...({ reads: 'bigint', files: 'double', bytes: 'double', cause: 'varchar' } as const),
      ...({
        explanation: 'varchar',
        remedy: 'varchar',
        sql: 'varchar',
        writer_settings: 'varchar',
      } as const),
    },
    rows: buildAdvice(workload, 1, 'hive').layout.flatMap((table) =>
      table.findings.map(({ cause, explanation, remedy, sql, writer_settings: settings }) => [
        ...[
          table.catalog_name,
          table.schema_name,
          table.table_name,
          table.reads,
          table.files,
          table.bytes,
        ],
        ...[cause, explanation, remedy, script(sql), script(settings)],
      ]),
    ),
  };
}

function uncachedReads(view: AdminView): Rows {
  return {
    columns: { reason: 'varchar', calls: 'bigint', meaning: 'varchar', remedy: 'varchar' },
    rows: bypassesOf(view).map(({ reason, calls, meaning, remedy }) => [
      reason,
      calls,
      meaning,
      remedy,
    ]),
  };
}

/** It is the same on every replica, because a flush must send it back unchanged. */
function flushUsage(schema: string): Rows {
  const examples = [
    ['one partition', 'sales.orders/day=2026-01-31/hour=7'],
    ['the partitions that match', 'sales.orders/day=2026-01-31'],
    ['a table', 'sales.orders'],
    ['a table with a dot in its name', 'sales."shop.eu"'],
    ['a schema', 'sales'],
    ['everything', '*'],
  ];
  return {
    columns: { to_flush: 'varchar', run: 'varchar' },
    rows: examples.map(([what, scope]) => [
      what,
      `COMMENT ON VIEW CATALOG.${schema}.${FLUSH_VIEW} IS '${scope}'`,
    ]),
  };
}

function requireFlushUser({ settings }: AdminView, user: string | undefined): void {
  const allowed = settings['sql.flush-users'];
  if (!allowed || (user !== undefined && allowed.includes(user))) return;
  throw new UsageError(
    `${user === undefined ? 'a client that names no user' : quoted(user)} is not in sql.flush-users, ` +
      "and nothing was flushed. Trino sends each query's user only with impersonation",
  );
}

/** The views of `sql.schema`, and its flush. `viewOf` is called only once the proxy runs. */
export function sqlContent(schema: string, node: string, viewOf: () => AdminView): SqlContent {
  const onNode = (rowsOf: (view: AdminView) => Rows) => (): Rows => {
    const { columns, rows } = rowsOf(viewOf());
    return { columns: { ...columns, node: 'varchar' }, rows: rows.map((row) => [...row, node]) };
  };
  return {
    views: new Map([
      ['cachinghivemetastore', onNode(statistics)],
      [FLUSH_VIEW, () => flushUsage(schema)],
      ['most_read_tables', onNode(mostRead)],
      ['uncached_reads', onNode(uncachedReads)],
      ['workload_findings', onNode(findings)],
    ]),
    async flush(scope, user, client) {
      requireFlushUser(viewOf(), user);
      const fields = scope.trim() === '*' ? {} : parseScope(scope, 'comment');
      try {
        const request = parseInput(FLUSH_REQUEST, fields);
        const { warning } = await flush(viewOf(), request, { user, client, agent: 'SQL' });
        if (!warning || request.schema_name === undefined) return undefined;
        const { catalog, database } = splitCatalog(request.schema_name);
        return {
          catalog: catalog || viewOf().policy.defaultCatalog,
          database,
          table: request.table_name,
        };
      } catch (error) {
        throw error instanceof HttpError ? new UsageError(error.message) : error;
      }
    },
  };
}
