import { Region } from '../cache/types.js';
import type { Lifetimes } from '../cache/types.js';
import { Exclusions } from './exclusions.js';
import type { PlanOptions } from './plans/plan.js';
import { CACHE_NAMES } from '../hive/rules.js';
import type { CacheName } from '../hive/rules.js';
import type { Settings } from '../config/settings.js';
import { UNKNOWN_TRAITS } from '../upstream/server-traits.js';
import type { Sharing, Traits } from '../upstream/server-traits.js';
import { PreparedReads } from './prepared-reads.js';

const MISSING_TTL_MS = 10_000;
/** The indexes of partition names may take this share of `cache.max-memory`, on top of it. */
const INDEX_SHARE = 0.125;
const STATISTICS: readonly CacheName[] = ['tablecolumnstatistics', 'partitionstatistics'];
const PARTITIONS: readonly CacheName[] = ['partition', 'partitionfilter', 'partitionstatistics'];

/** What is cached and for how long, from the settings. `update` takes effect at the next read. */
export class ReadPolicy implements PlanOptions {
  readonly regions = Object.fromEntries(CACHE_NAMES.map((name) => [name, new Region()])) as Record<
    CacheName,
    Region
  >;
  readonly defaultCatalog: string;
  readonly shareSetting: Settings['cache.share-between-users'];
  readonly iceberg: Settings['cache.iceberg'];
  readonly maxPartitionNames: number;
  readonly maxIndexBytes: number;
  readonly strict: boolean;
  readonly maxReplyBytes: number;
  readonly cacheMissingStatistics: boolean;
  readonly prepared = new PreparedReads();
  traits = UNKNOWN_TRAITS;
  sharing: Sharing = 'none';
  exclusions = new Exclusions([]);
  /**
   * Whether "not found" for a table is served only after a check of the event log. A stale one makes
   * Iceberg's `registerTable` delete a live table's metadata file.
   */
  checksMissingTables = true;

  constructor(settings: Settings) {
    this.defaultCatalog = settings['metastore.default-catalog'];
    this.shareSetting = settings['cache.share-between-users'];
    this.iceberg = settings['cache.iceberg'];
    this.maxPartitionNames = settings['cache.max-partition-names'];
    this.maxIndexBytes = Math.ceil(settings['cache.max-memory'] * INDEX_SHARE);
    this.strict = settings['cache.freshness'] === 'strict';
    this.maxReplyBytes = settings['cache.max-reply-size'];
    this.cacheMissingStatistics =
      settings['hive.metastore-cache.cache-missing-stats'] ??
      settings['hive.metastore-cache.cache-missing'];
    this.update(settings);
    this.adopt(UNKNOWN_TRAITS);
  }

  adopt(traits: Traits): void {
    this.prepared.clear();
    this.traits = traits;
    this.sharing = ({ auto: traits.sharing, true: 'all', false: 'none' } as const)[
      this.shareSetting
    ];
  }

  update(settings: Settings): void {
    this.prepared.clear();
    this.checksMissingTables =
      !settings['cache.missing-ttl'] || !settings['hive.metastore-cache.cache-missing'];
    this.exclusions = new Exclusions(settings['cache.exclude'] ?? []);
    for (const name of CACHE_NAMES) this.regions[name].lifetimes = lifetimesOf(name, settings);
  }
}

function lifetimesOf(name: CacheName, settings: Settings): Lifetimes {
  const general = settings['hive.metastore-cache-ttl'];
  const ofPartitions = PARTITIONS.includes(name);
  const off = general === 0 || (ofPartitions && !settings['hive.metastore-cache.cache-partitions']);
  const ofGroup = STATISTICS.includes(name)
    ? settings['hive.metastore-stats-cache-ttl']
    : undefined;
  const ttl = off ? 0 : (settings[`cache.ttl.${name}`] ?? ofGroup ?? general);
  const keepsMissing =
    (ofPartitions ? settings['hive.metastore-cache.cache-missing-partitions'] : undefined) ??
    settings['hive.metastore-cache.cache-missing'];
  return {
    ttl,
    refresh: settings['hive.metastore-refresh-interval'] ?? ttl / 2,
    missingTtl: keepsMissing ? Math.min(settings['cache.missing-ttl'] ?? MISSING_TTL_MS, ttl) : 0,
    serveStaleFor: settings['cache.freshness'] === 'strict' ? 0 : settings['cache.serve-stale-for'],
  };
}
