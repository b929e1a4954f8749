import { describeObstacle, formatBytes, formatSeconds } from '../../advice/text.js';
import type { Calls, Sample, Status } from '../api.js';
import { showChart } from './chart.js';
import { byId, element, formatCount, formatPercent, showNotice, table } from './dom.js';

function tile(title: string, figure: string, detail: string, tone = ''): HTMLElement {
  return element(
    'div',
    '',
    element('dt', '', title),
    element('dd', `figure ${tone}`, figure),
    element('dd', 'muted', detail),
  );
}

function healthTiles({ metastores, freshness, cluster }: Status): HTMLElement[] {
  const up = metastores.filter((each) => each.up).length;
  const health =
    up === metastores.length ? 'Up' : up === 0 ? 'Down' : `${up} of ${metastores.length} up`;
  const addresses = metastores.map(({ address, error }) => error ?? address).join(', ');
  const { configured, in_force: mode, event_log: log, event_lag_seconds: lag } = freshness;
  const detail =
    log === 'usable'
      ? `event lag ${formatSeconds(lag ?? 0)}${freshness.exactness === 'exact' ? '' : '; log not exact'}`
      : log
        ? `event log ${log}`
        : 'event log not followed';
  const tiles = [
    tile(
      'Metastore',
      health,
      addresses,
      up === metastores.length ? 'good' : up === 0 ? 'bad' : 'warn',
    ),
    tile(
      'Freshness',
      mode,
      mode === configured ? detail : `set to ${configured}; ${detail}`,
      mode === configured ? '' : 'warn',
    ),
  ];
  if (!cluster) return tiles;
  const { joined, error, missing } = cluster;
  const silent = missing.map((each) => `${each.name} (given up in ${each.grace_left_seconds} s)`);
  return [
    ...tiles,
    tile(
      'Replicas',
      !joined ? 'Cut off' : silent.length > 0 ? `${silent.length} missing` : 'Joined',
      error ?? (silent.length > 0 ? `no hits without ${silent.join(', ')}` : 'through Valkey'),
      joined && silent.length === 0 ? 'good' : 'bad',
    ),
  ];
}

function showCharts(history: readonly Sample[]): void {
  // The last step may be too short for a steady rate.
  const steps = history.slice(1).flatMap((sample, at) => {
    const before = history[at];
    const seconds = before.age_seconds - sample.age_seconds;
    const [hits, misses] = [sample.hits - before.hits, sample.misses - before.misses];
    const hitRate = hits + misses > 0 ? hits / (hits + misses) : undefined;
    const saved = (sample.calls_saved - before.calls_saved) / seconds;
    return seconds < 1 ? [] : [{ ageSeconds: sample.age_seconds, hitRate, saved }];
  });
  const rates = steps.map(({ ageSeconds, hitRate }) => ({ ageSeconds, value: hitRate }));
  showChart(byId('hit-chart'), rates, 1, (share) => `${Math.round(share * 100)}%`);

  const most = Math.max(2, ...steps.map(({ saved }) => saved));
  const unit = 2 * 10 ** Math.floor(Math.log10(most / 2));
  const saved = steps.map(({ ageSeconds, saved }) => ({ ageSeconds, value: saved }));
  const compact = (rate: number): string => rate.toLocaleString('en', { notation: 'compact' });
  showChart(byId('saved-chart'), saved, Math.ceil(most / unit) * unit, compact);
}

export function showStatus(status: Status, calls: Calls): void {
  const { memory, freshness, history, refused_writes: refused } = status;
  const { hits, misses } = history[history.length - 1];
  const requests = hits + misses;
  const size = (bytes: number): string => formatBytes(bytes, 1024);
  byId('version').textContent = status.version;
  byId('empty').hidden = calls.calls > 0;
  byId('tiles').replaceChildren(
    tile(
      'Calls saved',
      calls.saved_share === null ? '–' : formatPercent(calls.saved_share),
      `${formatCount(calls.saved)} of ${formatCount(calls.calls)} never reached the metastore`,
      calls.obstacle ? 'warn' : '',
    ),
    tile(
      'Hit rate',
      requests > 0 ? formatPercent(hits / requests) : '–',
      `of ${formatCount(requests)} cacheable items`,
    ),
    tile(
      'Memory',
      size(memory.cached_bytes),
      `of ${size(memory.limit_bytes)}, in ${formatCount(memory.entries)} entries; ${size(memory.resident_bytes)} resident`,
    ),
    ...healthTiles(status),
    tile(
      'Refused writes',
      formatCount(refused),
      'would have undone a change',
      refused > 0 ? 'warn' : '',
    ),
  );
  const isAsSet = freshness.event_log === 'usable' && freshness.in_force === freshness.configured;
  const isSaidAlready = calls.obstacle?.remedy.includes(freshness.explanation ?? '');
  showNotice('obstacle', calls.obstacle && describeObstacle(calls.obstacle));
  showNotice('freshness-note', !isAsSet && !isSaidAlready && freshness.explanation);
  showNotice('warnings', status.warnings.join(' '));
  showCharts(history);
}

export function showCaches(row: Record<string, number>): void {
  const names = Object.keys(row).flatMap(
    (column) => /^(.*)stats\.hitrate$/.exec(column)?.[1] ?? [],
  );
  const rows = names
    // This is only the older name of `tablecolumnstatistics`, which has its own row.
    .filter((name) => name !== 'tablestatistics')
    .map((name) => {
      const [hit, miss, requests, loads] = ['hitrate', 'missrate', 'requestcount', 'loadcount'].map(
        (column) => row[`${name}stats.${column}`],
      );
      const rates = [hit, miss].map((rate) => (requests > 0 ? formatPercent(rate) : '–'));
      return [name, formatCount(requests), ...rates, formatCount(loads)];
    });
  byId('caches').replaceChildren(
    table(['Cache', 'Requests', 'Hit rate', 'Miss rate', 'Loads'], rows),
  );
}
