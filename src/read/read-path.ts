import type { WorkloadObserver } from '../advice/workload-observer.js';
import type { Cache, Result } from '../cache/cache.js';
import type { Loaded, Query } from '../cache/types.js';
import type { EventLog } from '../changes/event-log.js';
import type { Replicas } from '../changes/replicas.js';
import { hasUncachedOption, isUnlogged, openRead } from '../hive/read-call.js';
import type { ReadCall } from '../hive/read-call.js';
import type { ReadRule } from '../hive/rules.js';
import { ANONYMOUS } from '../identity/identity.js';
import type { Identity } from '../identity/identity.js';
import type { Clock } from '../runtime/clock.js';
import { counters } from '../runtime/counters.js';
import type { Answer, Response } from '../transport/response.js';
import { failedCall } from '../upstream/failures.js';
import type { Session } from '../upstream/session.js';
import type { Upstream } from '../upstream/upstream.js';
import { MessageType } from '../wire/protocol.js';
import type { Call, Reply } from '../wire/protocol.js';
import type { UndoGuard } from '../write/guard/undo-guard.js';
import { BYPASS_REASONS } from './decision.js';
import type { BypassReason, Decision } from './decision.js';
import { planRead } from './planner.js';
import type { ReadPlan } from './plans/plan.js';
import type { CacheableRead, PreparedRead } from './prepared-reads.js';
import type { ReadPolicy } from './read-policy.js';

export interface ReadPathParts {
  readonly clock: Clock;
  readonly cache: Cache<Reply>;
  readonly policy: ReadPolicy;
  readonly upstream: Upstream;
  readonly guard: UndoGuard;
  readonly eventLog: EventLog | undefined;
  readonly replicas: Replicas | undefined;
  readonly observer: WorkloadObserver | undefined;
}

/** The path of a read, from top to bottom: decide, catch up if need be, then use the cache or bypass it. */
export class ReadPath {
  readonly bypasses = counters(Object.keys(BYPASS_REASONS) as BypassReason[]);
  readonly #parts: ReadPathParts;

  constructor(parts: ReadPathParts) {
    this.#parts = parts;
  }

  /** A hit that needs no catching up is answered synchronously. */
  read(call: Call, rule: ReadRule, session: Session, now: number): Answer {
    const { policy, replicas, guard } = this.#parts;
    const prepared = policy.prepared.get(call, rule, session.identity, this.#prepare);
    prepared.count?.();
    guard.noteRead(prepared.read, session.identity);
    if (prepared.kind === 'bypass') return this.#bypass(prepared, session, prepared.reason);
    if (session.dedicated) return this.#bypass(prepared, session, 'session_settings');
    if (prepared.kind === 'checked' || replicas) return this.#catchUpAndRead(prepared, session);
    return this.#readThrough(prepared, now);
  }

  readonly #prepare = (call: Call, rule: ReadRule, identity: Identity): PreparedRead => {
    const { policy, observer } = this.#parts;
    const read = openRead(call, rule, policy.defaultCatalog);
    const count = observer?.counterOf(read, identity);
    const decision = decide(read, identity, policy);
    if (decision.kind === 'bypass')
      return { kind: 'bypass', reason: decision.reason, read, identity, count };
    const { kind, plan } = decision;
    const query: Query<Reply> = {
      keys: plan.keys,
      region: policy.regions[rule.cache],
      rememberAs: plan.rememberAs,
      load: (wanted, background) => this.#load(read, plan, identity, wanted, background),
    };
    return { kind, plan, query, read, identity, count };
  };

  async #catchUpAndRead(prepared: CacheableRead, session: Session): Promise<Response> {
    const { clock, eventLog, replicas } = this.#parts;
    const [checked, inStep] = await Promise.all([
      prepared.kind !== 'checked' || eventLog?.catchUp(),
      !replicas || replicas.catchUp(),
    ]);
    if (!inStep) return this.#bypass(prepared, session, 'replicas_lost');
    if (!checked) return this.#bypass(prepared, session, 'log_not_exact');
    return this.#readThrough(prepared, clock.now());
  }

  #readThrough({ query, plan, read }: CacheableRead, now: number): Answer {
    const result = this.#parts.cache.read(query, now);
    if (!(result instanceof Promise)) return this.#respond(result, plan);
    return result.then(
      (loaded) => this.#respond(loaded, plan),
      (error: unknown) => failedCall(callOf(read), 'read', error),
    );
  }

  async #load(
    read: ReadCall,
    plan: ReadPlan,
    identity: Identity,
    wanted: readonly number[],
    background: boolean,
  ): Promise<Loaded<Reply>> {
    const { upstream, policy, observer } = this.#parts;
    const call = { name: read.method, body: plan.argumentsFor(wanted) };
    const answer = await upstream.send(call, identity, background ? 'refresh' : 'read');
    observer?.onReply(read, answer);
    return { answer, ...(await plan.interpret(wanted, answer, policy.maxReplyBytes)) };
  }

  #respond(result: Result<Reply>, plan: ReadPlan): Response {
    const { outcome } = result;
    if ('answer' in result) return { outcome, reply: result.answer };
    return { outcome, reply: { type: MessageType.REPLY, body: plan.assemble(result.values) } };
  }

  async #bypass(prepared: PreparedRead, session: Session, reason: BypassReason): Promise<Response> {
    const { policy, observer } = this.#parts;
    const { read } = prepared;
    this.bypasses[reason]++;
    policy.regions[read.rule.cache].bypasses +=
      prepared.kind === 'bypass' ? 1 : prepared.plan.keys.length;
    const response = await session.relay(callOf(read), 'read', 'bypass');
    if (response.reply) observer?.onReply(read, response.reply);
    return { ...response, reason };
  }
}

function decide(read: ReadCall, identity: Identity, policy: ReadPolicy): Decision {
  const bypass = (reason: BypassReason): Decision => ({ kind: 'bypass', reason });
  if (policy.regions[read.rule.cache].lifetimes.ttl === 0) return bypass('caching_off');
  if (hasUncachedOption(read)) return bypass('request_option');
  if (policy.strict && isUnlogged(read)) return bypass('unlogged');
  const plan = planRead(read, policy.shareBetweenUsers ? ANONYMOUS : identity, policy);
  if (typeof plan === 'string') return bypass(plan);
  return { kind: policy.strict ? 'checked' : 'cached', plan };
}

function callOf({ method, args }: ReadCall): Call {
  return { name: method, body: args.bytes };
}
