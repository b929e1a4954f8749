import { setTimeout as delay } from 'node:timers/promises';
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

function formatStats(row: JmxRow): string {
  const percent = (rate: number): string => `${(rate * 100).toFixed(1)}%`;
  const lines = CACHE_NAMES.map((name) => {
    const column = (suffix: string): number => row[`${name}stats.${suffix}`];
    const requests = column('requestcount');
    const rates = ['hitrate', 'missrate'].map((rate) =>
      requests > 0 ? percent(column(rate)) : '-',
    );
    return [name, String(requests), ...rates, String(column('loadcount'))];
  });
  return [['cache', 'requests', 'hit rate', 'miss rate', 'loads'], ...lines]
    .map(([name, ...cells]) => name.padEnd(22) + cells.map((cell) => cell.padStart(12)).join(''))
    .join('\n');
}

export async function stats(options: StatsOptions): Promise<void> {
  const render = async (): Promise<string> => {
    const row = await callAdmin<JmxRow>(options, '/v1/stats');
    return options.json ? JSON.stringify(row, undefined, options.watch ? 0 : 2) : formatStats(row);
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
