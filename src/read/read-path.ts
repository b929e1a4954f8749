import type { WorkloadObserver } from '../advice/workload-observer.js';
import type { Cache } from '../cache/cache.js';
import type { Query, ReadOutcome, Result } from '../cache/types.js';
import type { EventLog } from '../changes/event-log.js';
import { Pointers } from '../changes/pointers.js';
import type { Replicas } from '../changes/replicas.js';
import type { ReadCall } from '../hive/read-call.js';
import type { ReadRule } from '../hive/rules.js';
import type { Budget } from '../runtime/budget.js';
import type { Clock } from '../runtime/clock.js';
import { counters } from '../runtime/counters.js';
import type { Answer, Response } from '../transport/response.js';
import { failedCall } from '../upstream/failures.js';
import type { ServerTraits } from '../upstream/server-traits.js';
import { WHOLE_REPLY } from '../upstream/session.js';
import type { Session } from '../upstream/session.js';
import type { Upstream } from '../upstream/upstream.js';
import type { Call, Reply } from '../wire/protocol.js';
import { assemble, BYTES_PER_KEY, KEYS_SHARE } from './assembly.js';
import { BYPASS_REASONS } from './decision.js';
import type { BypassReason } from './decision.js';
import type { LastEvents } from './last-events.js';
import { Loader } from './loader.js';
import { Selector } from './partitions/selector.js';
import type { Selected, Selecting } from './partitions/selector.js';
import { TableNames } from './partitions/table-names.js';
import { Permits } from './permits.js';
import type { CacheableRead, PreparedRead } from './prepared-reads.js';
import { Preparer } from './preparer.js';
import type { ReadPolicy } from './read-policy.js';

export interface ReadPathParts {
  readonly clock: Clock;
  readonly cache: Cache<Reply>;
  readonly budget: Budget;
  readonly policy: ReadPolicy;
  readonly upstream: Upstream;
  readonly serverTraits: ServerTraits;
  readonly eventLog: EventLog | undefined;
  readonly replicas: Replicas | undefined;
  readonly observer: WorkloadObserver | undefined;
  readonly lastEvents: LastEvents;
}

const UNCOUNTED_KEYS = 16;

/**
 * The path of a read, from top to bottom: find whose entries it may use, decide, and catch up if need
 * be. Then work it out from other entries, or use its own, or bypass the cache.
 */
export class ReadPath {
  readonly bypasses = counters(Object.keys(BYPASS_REASONS) as BypassReason[]);
  readonly #parts: ReadPathParts;
  readonly #permits: Permits;
  readonly #loader: Loader;
  readonly #preparer: Preparer;
  readonly #selector: Selector;

  constructor(parts: ReadPathParts) {
    const { cache, policy, replicas, observer } = parts;
    this.#parts = parts;
    this.#permits = new Permits(cache, policy);
    const pointers = new Pointers(cache, replicas);
    this.#loader = new Loader({ ...parts, pointers, permits: this.#permits });
    this.#preparer = new Preparer(policy, this.#loader, observer);
    const names = new TableNames(parts);
    this.#selector = new Selector({ ...parts, names, preparer: this.#preparer });
  }

  /** A hit that needs no catching up is answered synchronously. */
  read(call: Call, rule: ReadRule, session: Session, now: number): Answer {
    const { policy, replicas, budget } = this.#parts;
    const { identity } = session;
    const shares =
      policy.sharing === 'all' ||
      (policy.sharing === 'permits' && this.#permits.allowsSharing(call, rule, identity));
    const cacheKey = shares ? identity.sharedKey : identity.cacheKey;
    const prepared = policy.prepared.get(call, rule, identity, cacheKey, this.#preparer);
    prepared.count?.(identity.user);
    if (prepared.kind === 'bypass') return this.#bypass(prepared, session, prepared.reason);
    const keyBytes = Math.max(prepared.query.keys.length - UNCOUNTED_KEYS, 0) * BYTES_PER_KEY;
    if (keyBytes > 0 && !budget.fits(keyBytes, KEYS_SHARE))
      return this.#bypass(prepared, session, 'memory');

    const needsCheck = prepared.kind === 'checked';
    const answer =
      needsCheck || replicas
        ? this.#catchUpAndRead(prepared, session, needsCheck)
        : this.#readCaughtUp(prepared, session, now, false);
    if (keyBytes === 0 || !(answer instanceof Promise)) return answer;
    budget.addUntilReply(keyBytes);
    return answer.finally(() => budget.addUntilReply(-keyBytes));
  }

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
    return this.#readCaughtUp(prepared, session, clock.now(), needsCheck);
  }

  #readCaughtUp(prepared: CacheableRead, session: Session, now: number, checked: boolean): Answer {
    if (!prepared.selection)
      return this.#readThrough(prepared, prepared.query, session, now, checked);
    const selecting = { prepared, session, checked };
    const answer = this.#select(selecting);
    if (prepared.query.region.lifetimes.serveStaleFor === 0 || !(answer instanceof Promise))
      return answer;
    return answer.then(async (response) => {
      const stale =
        response.outcome === 'error' ? this.#selector.selectStale(selecting) : undefined;
      return (stale && (await this.#respondWith(selecting, stale))) ?? response;
    });
  }

  #select(selecting: Selecting): Answer {
    const { prepared, session, checked } = selecting;
    const { selection, query, allNames } = prepared;
    // The time is taken anew, or names that the selector found expired could be served without their marks.
    const read = (which: Query<Reply>): Answer =>
      this.#readThrough(prepared, which, session, this.#parts.clock.now(), checked);
    const selected = this.#selector.select(selecting);
    if (!selected) return read(selection.kind === 'allNames' ? allNames : query);
    return this.#respondWith(selecting, selected).then((response) => response ?? read(query));
  }

  #respondWith(
    { prepared: { read }, session }: Selecting,
    pending: Promise<Selected | undefined>,
  ): Promise<Response | undefined> {
    return pending.then(
      (selected) => {
        const reply = selected && assemble(selected.parts, this.#parts.budget);
        return reply && this.#finish(read, session, reply, selected.outcome);
      },
      (error: unknown) => failedCall(callOf(read), 'read', error),
    );
  }

  #readThrough(
    prepared: CacheableRead,
    query: Query<Reply>,
    session: Session,
    now: number,
    checked: boolean,
  ): Answer {
    const result = this.#parts.cache.read(query, now, checked, session);
    if (!result) return this.#catchUpAndRead(prepared, session, true);
    if (!(result instanceof Promise)) return this.#respond(prepared, session, result);
    return result.then(
      (loaded) => this.#respond(prepared, session, loaded),
      (error: unknown) => failedCall(callOf(prepared.read), 'read', error),
    );
  }

  #respond(prepared: CacheableRead, session: Session, result: Result<Reply>): Answer {
    const { plan, read, query } = prepared;
    const reply =
      'answer' in result
        ? result.answer
        : assemble(plan.partsOf(result.values), this.#parts.budget);
    if (reply) return this.#finish(read, session, reply, result.outcome, result.reason);
    if (result.outcome === 'hit') query.region.hits -= query.keys.length;
    return this.#bypass(prepared, session, 'memory');
  }

  #finish(
    read: ReadCall,
    session: Session,
    reply: Reply,
    outcome: ReadOutcome,
    reason = 'lease',
  ): Response {
    session.noteRead(read.rule, reply);
    if (outcome !== 'bypass') return { outcome, reply };
    this.bypasses[reason as BypassReason]++;
    // The loader has noted any reason that lies in the reply.
    if (reason === 'lease') this.#parts.lastEvents.noteRead(read.named, reason);
    return { outcome, reason, reply };
  }

  #bypass(prepared: PreparedRead, session: Session, reason: BypassReason): Promise<Response> {
    const { read } = prepared;
    this.bypasses[reason]++;
    this.#parts.lastEvents.noteRead(read.named, reason);
    this.#parts.policy.regions[read.rule.cache].bypasses +=
      prepared.kind === 'bypass' ? 1 : prepared.plan.keys.length;
    return this.#relay(read, session, reason);
  }

  /**
   * This is apart from `#bypass` so that the plan, which can be many times the size of the call, is
   * not kept in memory while the call waits.
   */
  async #relay(read: ReadCall, session: Session, reason: BypassReason): Promise<Response> {
    const options = this.#loader.needsWholeReply(read) ? { largeReply: WHOLE_REPLY } : undefined;
    const response = await session.relay(callOf(read), 'read', 'bypass', options);
    if (!response.reply) return response;
    await this.#loader.noteReply(read, response.reply);
    session.noteRead(read.rule, response.reply);
    return { ...response, reason };
  }
}

function callOf({ method, args }: ReadCall): Call {
  return { name: method, body: args.bytes };
}
