import { LRUCache } from 'lru-cache';
import type { Cache } from '../cache/cache.js';
import type { Key } from '../cache/types.js';
import { openRead } from '../hive/read-call.js';
import type { ReadCall } from '../hive/read-call.js';
import type { ReadRule, Section } from '../hive/rules.js';
import type { Identity } from '../identity/identity.js';
import type { Call, Reply } from '../wire/protocol.js';
import type { ReadPolicy } from './read-policy.js';

const SHARED_SECTIONS: readonly Section[] = [
  'partitions',
  'partitionLists',
  'partitionStatistics',
  'tableStatistics',
];
const MAX_BYTES = 32 << 20;
const BYTES_PER_PERMIT = 500;

/**
 * A metastore's pre-event listeners allow or refuse a table as a whole: every read of its partitions
 * shows them the same event as a lookup of the table. So a user's own lookup is their permit to share
 * the table's partitions and statistics with others, for as long as that lookup stays cached.
 */
export class Permits {
  readonly #cache: Cache<Reply>;
  readonly #policy: ReadPolicy;
  /** Where each user's last lookup of each table is cached. */
  readonly #lookups = new LRUCache<string, Key>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ variant }, id) => BYTES_PER_PERMIT + variant.length + 2 * id.length,
  });

  constructor(cache: Cache<Reply>, policy: ReadPolicy) {
    this.#cache = cache;
    this.#policy = policy;
  }

  /** The metastore has answered the read, which is cached under `key`. */
  noteLoad(read: ReadCall, identity: Identity, key: Key): void {
    // The listeners are not asked about a batch of tables.
    if (read.rule.shows?.object === 'table' && !read.rule.batch)
      this.#lookups.set(idOf(read, identity), key);
  }

  allowsSharing(call: Call, rule: ReadRule, identity: Identity): boolean {
    if (!SHARED_SECTIONS.includes(rule.section)) return false;
    const { defaultCatalog, regions } = this.#policy;
    const key = this.#lookups.get(idOf(openRead(call, rule, defaultCatalog), identity));
    const maxAge = Math.min(regions.table.lifetimes.ttl, regions[rule.cache].lifetimes.ttl);
    return !!key && !!this.#cache.peek(key, maxAge);
  }
}

function idOf({ named }: ReadCall, { cacheKey }: Identity): string {
  return JSON.stringify([cacheKey, named?.catalog, named?.database, named?.table]);
}
