import type { WorkloadObserver } from '../advice/workload-observer.js';
import type { Cache, Result } from '../cache/cache.js';
import type { Loaded, Query, Reader } from '../cache/types.js';
import type { EventLog } from '../changes/event-log.js';
import type { Replicas } from '../changes/replicas.js';
import { hasUncachedOption, isUnlogged, openRead } from '../hive/read-call.js';
import type { ReadCall } from '../hive/read-call.js';
import type { ReadRule } from '../hive/rules.js';
import { ANONYMOUS } from '../identity/identity.js';
import type { Identity } from '../identity/identity.js';
import type { Budget } from '../runtime/budget.js';
import type { Clock } from '../runtime/clock.js';
import { counters } from '../runtime/counters.js';
import type { Answer, Response } from '../transport/response.js';
import { failedCall } from '../upstream/failures.js';
import { ReplyDropped } from '../upstream/large-reply.js';
import type { LargeReplyRule } from '../upstream/large-reply.js';
import type { Session } from '../upstream/session.js';
import type { Upstream } from '../upstream/upstream.js';
import { MessageType } from '../wire/protocol.js';
import type { Call, Reply } from '../wire/protocol.js';
import { assemble } from './assembly.js';
import { BYPASS_REASONS } from './decision.js';
import type { BypassReason, Decision } from './decision.js';
import { planRead } from './planner.js';
import { uncached } from './plans/plan.js';
import type { CacheableRead, PreparedRead } from './prepared-reads.js';
import type { ReadPolicy } from './read-policy.js';

export interface ReadPathParts {
  readonly clock: Clock;
  readonly cache: Cache<Reply>;
  readonly budget: Budget;
  readonly policy: ReadPolicy;
  readonly upstream: Upstream;
  readonly eventLog: EventLog | undefined;
  readonly replicas: Replicas | undefined;
  readonly observer: WorkloadObserver | undefined;
}

/** What V8 spends on each key of a batch while its read waits. A call's own bytes are counted elsewhere. */
const BYTES_PER_KEY = 700;
const UNCOUNTED_KEYS = 16;
/** Above a third of the budget, which large replies may fill, and below the half that would leave them no turn. */
const KEYS_SHARE = 0.45;
/**
 * Stands for a reply that was dropped for its size. It is private, so each reader then asks the
 * metastore again for all of its keys.
 */
const GIVEN_UP: Loaded<Reply> = {
  answer: { type: MessageType.REPLY, body: Buffer.alloc(0) },
  private: true,
};

/** The path of a read, from top to bottom: decide, catch up if need be, then use the cache or bypass it. */
export class ReadPath {
  readonly bypasses = counters(Object.keys(BYPASS_REASONS) as BypassReason[]);
  readonly #parts: ReadPathParts;

  constructor(parts: ReadPathParts) {
    this.#parts = parts;
  }

  /** A hit that needs no catching up is answered synchronously. */
  read(call: Call, rule: ReadRule, session: Session, now: number): Answer {
    const { policy, replicas, budget } = this.#parts;
    const prepared = policy.prepared.get(call, rule, session.identity, this.#prepare);
    prepared.count?.();
    if (prepared.kind === 'bypass') return this.#bypass(prepared, session, prepared.reason);
    if (session.dedicated) return this.#bypass(prepared, session, 'session_settings');
    const keyBytes = Math.max(prepared.query.keys.length - UNCOUNTED_KEYS, 0) * BYTES_PER_KEY;
    if (keyBytes > 0 && !budget.fits(keyBytes, KEYS_SHARE))
      return this.#bypass(prepared, session, 'memory');

    const needsCheck = prepared.kind === 'checked';
    const answer =
      needsCheck || replicas
        ? this.#catchUpAndRead(prepared, session, needsCheck)
        : this.#readThrough(prepared, session, now, false);
    if (keyBytes === 0 || !(answer instanceof Promise)) return answer;
    budget.addUntilReply(keyBytes);
    return answer.finally(() => budget.addUntilReply(-keyBytes));
  }

  readonly #prepare = (call: Call, rule: ReadRule, identity: Identity): PreparedRead => {
    const { policy, observer } = this.#parts;
    const read = openRead(call, rule, policy.defaultCatalog);
    const count = observer?.counterOf(read, identity);
    const decision = decide(read, identity, policy);
    if (decision.kind === 'bypass')
      return { kind: 'bypass', reason: decision.reason, read, identity, count };
    const { kind, plan } = decision;
    const { shows } = rule;
    const query: Query<Reply> = {
      keys: plan.keys,
      region: policy.regions[rule.cache],
      tracking: shows && { label: plan.label, logged: !isUnlogged(read) },
      checksMissing: shows?.object === 'table' && policy.checksMissingTables,
      load: (wanted, readers) => this.#load(prepared, wanted, readers),
    };
    const prepared = { kind, plan, query, read, identity, count };
    return prepared;
  };

  async #catchUpAndRead(
    prepared: CacheableRead,
    session: Session,
    needsCheck: boolean,
  ): Promise<Response> {
    const { clock, eventLog, replicas } = this.#parts;
    if (needsCheck && eventLog?.exactness !== 'exact')
      return this.#bypass(prepared, session, 'log_not_exact');
    const [checked] = await Promise.all([needsCheck && eventLog?.check(), replicas?.catchUp()]);
    if (replicas?.inStep === false) return this.#bypass(prepared, session, 'replicas_lost');
    if (needsCheck && !checked) return this.#bypass(prepared, session, 'check_failed');
    return this.#readThrough(prepared, session, clock.now(), needsCheck);
  }

  #readThrough(prepared: CacheableRead, session: Session, now: number, checked: boolean): Answer {
    const result = this.#parts.cache.read(prepared.query, now, checked, session);
    if (!result) return this.#catchUpAndRead(prepared, session, true);
    if (!(result instanceof Promise)) return this.#respond(prepared, session, result);
    return result.then(
      (loaded) => this.#respond(prepared, session, loaded),
      (error: unknown) => failedCall(callOf(prepared.read), 'read', error),
    );
  }

  async #load(
    { read, plan, query, identity }: CacheableRead,
    wanted: readonly number[],
    readers: readonly Reader[],
  ): Promise<Loaded<Reply>> {
    const { upstream, policy, eventLog, observer } = this.#parts;
    const call = { name: read.method, body: plan.argumentsFor(wanted) };
    const [first] = readers;
    // A part of a batch, or a refresh, is of use only if it can be split and stored.
    const isWholeAnswer = first !== undefined && wanted.length === plan.keys.length;
    const largeReply: LargeReplyRule = {
      wholeUpTo: policy.maxReplyBytes,
      otherwise: !isWholeAnswer ? 'drop' : first.takesStreams ? 'stream' : 'wait',
    };
    const isAwaited = first && ((): boolean => readers.some(({ gone }) => !gone));
    let answer;
    try {
      answer = await upstream.send(call, identity, first ? 'read' : 'refresh', {
        largeReply,
        isAwaited,
      });
    } catch (error) {
      if (error instanceof ReplyDropped) return GIVEN_UP;
      throw error;
    }
    observer?.onReply(read, answer);
    if (answer.rest) return { answer, private: true };
    const loaded = { answer, ...(await plan.interpret(wanted, answer, policy.maxReplyBytes)) };
    if (!query.checksMissing || eventLog?.exactness === 'exact') return loaded;
    // There is no use in storing a "not found" that could not be checked.
    const items = loaded.items?.map((item) =>
      item.state === 'missing' ? uncached(item.bytes, 'log_not_exact') : item,
    );
    return { ...loaded, items };
  }

  #respond(prepared: CacheableRead, session: Session, result: Result<Reply>): Answer {
    const { plan, read, query } = prepared;
    const { outcome } = result;
    const reply =
      'answer' in result
        ? result.answer
        : assemble(plan.partsOf(result.values), this.#parts.budget);
    if (!reply) {
      if (outcome === 'hit') query.region.hits -= query.keys.length;
      return this.#bypass(prepared, session, 'memory');
    }
    session.noteRead(read.rule, reply);
    if (outcome !== 'bypass') return { outcome, reply };
    const reason = (result.reason ?? 'lease') as BypassReason;
    this.bypasses[reason]++;
    return { outcome, reason, reply };
  }

  #bypass(prepared: PreparedRead, session: Session, reason: BypassReason): Promise<Response> {
    const { read } = prepared;
    this.bypasses[reason]++;
    this.#parts.policy.regions[read.rule.cache].bypasses +=
      prepared.kind === 'bypass' ? 1 : prepared.plan.keys.length;
    return this.#relay(read, session, reason);
  }

  /**
   * This is apart from `#bypass` so that the plan, which can be many times the size of the call, is
   * not kept in memory while the call waits.
   */
  async #relay(read: ReadCall, session: Session, reason: BypassReason): Promise<Response> {
    const response = await session.relay(callOf(read), 'read', 'bypass');
    if (!response.reply) return response;
    this.#parts.observer?.onReply(read, response.reply);
    session.noteRead(read.rule, response.reply);
    return { ...response, reason };
  }
}

function decide(read: ReadCall, identity: Identity, policy: ReadPolicy): Decision {
  const bypass = (reason: BypassReason): Decision => ({ kind: 'bypass', reason });
  if (policy.regions[read.rule.cache].lifetimes.ttl === 0) return bypass('caching_off');
  if (hasUncachedOption(read)) return bypass('request_option');
  if (policy.strict && isUnlogged(read)) return bypass('unlogged');
  if (!policy.strict && read.rule.showsUnguarded) return bypass('unguarded');
  const plan = planRead(read, policy.shareBetweenUsers ? ANONYMOUS : identity, policy);
  if (typeof plan === 'string') return bypass(plan);
  return { kind: policy.strict ? 'checked' : 'cached', plan };
}

function callOf({ method, args }: ReadCall): Call {
  return { name: method, body: args.bytes };
}
