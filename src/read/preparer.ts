import type { WorkloadObserver } from '../advice/workload-observer.js';
import type { Query } from '../cache/types.js';
import { METHODS } from '../hive/methods/index.js';
import { databaseArgument } from '../hive/names.js';
import type { TableName } from '../hive/names.js';
import { hasUncachedOption, isUnlogged, openRead } from '../hive/read-call.js';
import type { ReadCall } from '../hive/read-call.js';
import type { ReadRule } from '../hive/rules.js';
import { changesAnswers } from '../identity/session-settings.js';
import { Type } from '../wire/protocol.js';
import type { Call, Reply } from '../wire/protocol.js';
import { encodeText, encodeTextList, fieldHead, wrap } from '../wire/splice.js';
import type { BypassReason, Decision } from './decision.js';
import type { Loader } from './loader.js';
import { selectionOf } from './partitions/selection.js';
import { planRead } from './planner.js';
import { NamesPlan } from './plans/names-plan.js';
import { PartitionBatch } from './plans/object-batches.js';
import type { Audience, PreparedRead, SelectingRead } from './prepared-reads.js';
import type { ReadPolicy } from './read-policy.js';

const NO_LIMIT = Buffer.of(0xff, 0xff);

/** Opens a read, decides what to do with it, and builds its query of the cache. */
export class Preparer {
  readonly #policy: ReadPolicy;
  readonly #loader: Loader;
  readonly #observer: WorkloadObserver | undefined;

  constructor(policy: ReadPolicy, loader: Loader, observer: WorkloadObserver | undefined) {
    this.#policy = policy;
    this.#loader = loader;
    this.#observer = observer;
  }

  prepare(call: Call, rule: ReadRule, audience: Audience): PreparedRead {
    const policy = this.#policy;
    const read = openRead(call, rule, policy.defaultCatalog);
    const count = this.#observer?.counterOf(read);
    const decision = decide(read, audience.cacheKey, policy);
    if (decision.kind === 'bypass')
      return { kind: 'bypass', reason: decision.reason, read, audience, count };
    const { kind, plan } = decision;
    const query = this.#loader.queryFor(read, plan, audience);
    const selection = selectionOf(read, policy.traits);
    // The partitions' own entries must not be older than this read may be.
    const { ttl } = policy.regions.partition.lifetimes;
    const keepsParts = ttl > 0 && ttl <= query.region.lifetimes.ttl;
    if (!selection || !keepsParts || changesAnswers(audience.identity))
      return { kind, plan, query, read, audience, count };

    const { table } = selection;
    const listing = this.#ownRead('get_partition_names', table, Type.I16, NO_LIMIT);
    const names = new NamesPlan(listing, table, audience.cacheKey);
    const allNames = this.#loader.queryFor(listing, names, audience);
    return { kind, plan, query, read, audience, count, selection, allNames };
  }

  /** The query for these partitions of the read's table. Undefined unless they are stored one by one. */
  partitionsByName(
    { selection, audience }: SelectingRead,
    names: readonly string[],
  ): Query<Reply> | undefined {
    const list = encodeTextList(names);
    const read = this.#ownRead('get_partitions_by_names', selection.table, Type.LIST, list);
    const plan = planRead(read, audience.cacheKey, this.#policy);
    if (!(plan instanceof PartitionBatch) || plan.keys.length !== names.length) return undefined;
    return this.#loader.queryFor(read, plan, audience, true);
  }

  /** A call whose arguments are a database, a table and one more. */
  #ownRead(name: string, table: TableName, type: number, last: Buffer): ReadCall {
    const { defaultCatalog } = this.#policy;
    const body = Buffer.concat([
      ...[fieldHead(Type.STRING, 1), encodeText(databaseArgument(table, defaultCatalog))],
      ...[fieldHead(Type.STRING, 2), encodeText(table.table)],
      wrap(3, type, last),
    ]);
    return openRead({ name, body }, METHODS.get(name) as ReadRule, defaultCatalog);
  }
}

function decide(read: ReadCall, cacheKey: string, policy: ReadPolicy): Decision {
  const bypass = (reason: BypassReason): Decision => ({ kind: 'bypass', reason });
  if (policy.regions[read.rule.cache].lifetimes.ttl === 0) return bypass('caching_off');
  if (hasUncachedOption(read)) return bypass('request_option');
  if (policy.strict && isUnlogged(read)) return bypass('unlogged');
  if (!policy.strict && read.rule.showsUnguarded) return bypass('unguarded');
  const plan = planRead(read, cacheKey, policy);
  if (typeof plan === 'string') return bypass(plan);
  return { kind: policy.strict ? 'checked' : 'cached', plan };
}
