import { setTimeout as delay } from 'node:timers/promises';
import type { Calls } from '../admin/api.js';
import { describeObstacle } from '../advice/text.js';
import { CACHE_NAMES } from '../hive/rules.js';
import type { JmxRow } from '../metrics/jmx.js';
import { UsageError } from '../runtime/errors.js';
import { callAdmin } from './admin-client.js';
import type { ClientOptions } from './admin-client.js';

export interface StatsOptions extends ClientOptions {
  readonly json?: boolean;
  readonly watch?: boolean;
}

const WATCH_MS = 2000;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

const percent = (rate: number): string => `${(rate * 100).toFixed(1)}%`;

function formatTable(lines: readonly (readonly string[])[]): string {
  const width = Math.max(22, ...lines.map(([name]) => name.length));
  return lines
    .map(([name, ...cells]) => name.padEnd(width) + cells.map((cell) => cell.padStart(12)).join(''))
    .join('\n');
}

function formatCaches(row: JmxRow): string {
  const lines = CACHE_NAMES.map((name) => {
    const column = (suffix: string): number => row[`${name}stats.${suffix}`];
    const requests = column('requestcount');
    const rates = ['hitrate', 'missrate'].map((rate) =>
      requests > 0 ? percent(column(rate)) : '-',
    );
    return [name, String(requests), ...rates, String(column('loadcount'))];
  });
  return formatTable([['cache', 'requests', 'hit rate', 'miss rate', 'loads'], ...lines]);
}

function formatStats(
  row: JmxRow,
  { saved_share: share, saved, calls, obstacle, methods, bypasses }: Calls,
): string {
  const byMethod = methods.map((each) => [each.method, each.outcome, String(each.calls)]);
  const byReason = bypasses.map((each) => [each.reason, String(each.calls)]);
  const blocks = [
    share === null
      ? 'No calls yet'
      : `${percent(share)} of calls never reached the metastore (${saved} of ${calls})`,
    obstacle && describeObstacle(obstacle),
    formatCaches(row),
    byMethod.length > 0 && formatTable([['method', 'outcome', 'calls'], ...byMethod]),
    byReason.length > 0 && formatTable([['reason for a bypass', 'calls'], ...byReason]),
  ];
  return blocks.filter(Boolean).join('\n\n');
}

export async function stats(options: StatsOptions): Promise<void> {
  const render = async (): Promise<string> => {
    const row = await callAdmin<JmxRow>(options, '/v1/stats');
    if (options.json) return JSON.stringify(row, undefined, options.watch ? 0 : 2);
    return formatStats(row, await callAdmin<Calls>(options, '/v1/calls'));
  };
  let screen = await render();
  if (!options.watch) return console.log(screen);
  for (;;) {
    const heading = `${process.stdout.isTTY ? CLEAR_SCREEN : '\n'}${new Date().toLocaleTimeString()}\n`;
    console.log(options.json ? screen : heading + screen);
    await delay(WATCH_MS);
    // The watch outlasts a restart of the proxy.
    screen = await render().catch((error: unknown) => {
      if (!(error instanceof UsageError)) throw error;
      return options.json ? JSON.stringify({ error: error.message }) : error.message;
    });
  }
}
