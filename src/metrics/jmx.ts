import type { Region } from '../cache/types.js';

export type JmxRow = Record<string, number>;

export function requestsOf({ hits, misses }: Region): number {
  return hits + misses;
}

/** As in Trino, a cache without requests has a hit rate of 1 and a miss rate of 0. */
export function hitRateOf(region: Region): number {
  return region.misses === 0 ? 1 : region.hits / requestsOf(region);
}

export function missRateOf(region: Region): number {
  return region.misses === 0 ? 0 : region.misses / requestsOf(region);
}

/** The columns of Trino's JMX table `cachinghivemetastore`. */
export function jmxRow(regions: Readonly<Record<string, Region>>): JmxRow {
  const row: JmxRow = {};
  // Older Trino releases call the table statistics by the second name.
  const named = { ...regions, tablestatistics: regions.tablecolumnstatistics };
  for (const [name, region] of Object.entries(named)) {
    row[`${name}stats.hitrate`] = hitRateOf(region);
    row[`${name}stats.missrate`] = missRateOf(region);
    row[`${name}stats.requestcount`] = requestsOf(region);
    row[`${name}stats.loadcount`] = region.loads;
  }
  return row;
}
