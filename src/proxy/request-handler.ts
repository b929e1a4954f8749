import type { Logger } from 'pino';
import type { Cache, Result } from '../cache/cache.js';
import type { Loaded, Query } from '../cache/types.js';
import { ruleFor, UNKNOWN_WRITE } from '../catalog/methods/index.js';
import { isUnlogged, openRead, planRead } from '../catalog/plan-read.js';
import type { ReadCall, ReadPlan } from '../catalog/read-plan.js';
import type { ReadRule, SessionRule, WriteRule } from '../catalog/rules.js';
import type { WriteChanges } from '../catalog/write-changes.js';
import type { EventLog } from '../changes/event-log.js';
import type { OpenWrites } from '../changes/open-writes.js';
import type { ChangeSource } from '../changes/source.js';
import { UnreadableError } from '../guard/current-version.js';
import type { UndoGuard } from '../guard/undo-guard.js';
import type { Clock } from '../runtime/clock.js';
import type { ThrottledLog } from '../runtime/throttled-log.js';
import { UpstreamError } from '../upstream/errors.js';
import { metaException, retryableError } from '../upstream/own-calls.js';
import type { CallKind, Upstream } from '../upstream/upstream.js';
import { MessageType, Type } from '../wire/protocol.js';
import type { Call, Message, Reply } from '../wire/protocol.js';
import { isSuccess } from '../wire/result.js';
import { wrap } from '../wire/splice.js';
import { Struct } from '../wire/struct.js';
import type { Outcome, Response } from './outcome.js';
import type { PreparedRead } from './prepared-reads.js';
import type { ReadPolicy } from './read-policy.js';
import type { Session } from './session.js';
import type { WorkloadObserver } from './workload-observer.js';

export interface HandlerParts {
  readonly clock: Clock;
  readonly cache: Cache<Reply>;
  readonly policy: ReadPolicy;
  readonly upstream: Upstream;
  readonly writeChanges: WriteChanges;
  readonly openWrites: OpenWrites;
  readonly guard: UndoGuard;
  /** What a read must catch up with before it may use the cache. */
  readonly sources: readonly ChangeSource[];
  readonly eventLog: EventLog | undefined;
  readonly observer: WorkloadObserver | undefined;
  readonly log: Logger;
  readonly warnings: ThrottledLog;
}

const MAX_USER_LENGTH = 1000;

type Answer = Response | Promise<Response>;

/** The life of a request, from a whole call to its response. A hit makes no promise. */
export class RequestHandler {
  unknownMethods = 0;
  readonly #parts: HandlerParts;

  constructor(parts: HandlerParts) {
    this.#parts = parts;
  }

  handle(call: Message, session: Session, now: number): Answer {
    const rule = ruleFor(call.name);
    switch (rule.kind) {
      case 'read':
        return this.#read(call, rule, session, now);
      case 'write':
        return this.#write(call, rule, session);
      case 'pass':
        return this.#relay(call, session, rule.repeatable ? 'read' : 'once', 'pass');
      case 'session':
        return this.#changeSession(call, rule, session);
    }
  }

  #read(call: Call, rule: ReadRule, session: Session, now: number): Answer {
    const { policy, guard, sources, clock } = this.#parts;
    const { user } = session;
    const { read, cached, count } = policy.prepared.get(call, rule, user, this.#prepare);
    guard.noteRead(read, user);
    count?.();

    if (!cached || session.line) return this.#bypass(read, session, 1);
    const { plan, query } = cached;
    if (sources.length === 0) return this.#readThrough(query, plan, now);

    return Promise.all(sources.map((source) => source.catchUp())).then((vouched) =>
      vouched.includes(false)
        ? this.#bypass(read, session, plan.keys.length)
        : this.#readThrough(query, plan, clock.now()),
    );
  }

  readonly #prepare = (call: Call, rule: ReadRule, user: string | undefined): PreparedRead => {
    const { policy, observer } = this.#parts;
    const read = openRead(call, rule, policy.defaultCatalog);
    const count = observer?.counterOf(read, user);
    const region = policy.regions[rule.cache];
    const cacheable = region.lifetimes.ttl > 0 && !(policy.strict && isUnlogged(read));
    const plan = cacheable ? planRead(read, user, policy) : undefined;
    if (!plan) return { read, user, cached: undefined, count };
    const query: Query<Reply> = {
      keys: plan.keys,
      region,
      rememberAs: plan.rememberAs,
      load: (wanted, background) => this.#load(read, plan, user, wanted, background),
    };
    return { read, user, cached: { plan, query }, count };
  };

  #readThrough(query: Query<Reply>, plan: ReadPlan, now: number): Answer {
    const result = this.#parts.cache.read(query, now);
    if (!(result instanceof Promise)) return respond(result, plan);
    return result.then((loaded) => respond(loaded, plan), unavailable);
  }

  async #load(
    read: ReadCall,
    plan: ReadPlan,
    user: string | undefined,
    wanted: readonly number[],
    background: boolean,
  ): Promise<Loaded<Reply>> {
    const { upstream, policy, observer } = this.#parts;
    const call = { name: read.method, body: plan.argumentsFor(wanted) };
    const answer = await upstream.send(call, user, background ? 'refresh' : 'read');
    observer?.onReply(read, answer);
    return { answer, ...(await plan.interpret(wanted, answer, policy.maxReplyBytes)) };
  }

  async #bypass(read: ReadCall, session: Session, items: number): Promise<Response> {
    this.#parts.policy.regions[read.rule.cache].bypasses += items;
    const call = { name: read.method, body: read.args.bytes };
    const response = await this.#relay(call, session, 'read', 'bypass');
    if (response.reply) this.#parts.observer?.onReply(read, response.reply);
    return response;
  }

  /** The write runs to its end here whether or not its client stays. */
  async #write(call: Message, rule: WriteRule, session: Session): Promise<Response> {
    const { writeChanges, openWrites, guard, eventLog, observer, log, warnings } = this.#parts;
    const { user } = session;
    if (rule === UNKNOWN_WRITE) {
      this.unknownMethods++;
      const fields = { method: call.name, client: session.peer };
      warnings.warn(
        'unknown method',
        fields,
        'An unknown method may be a write: flushed everything',
      );
    }
    const args = new Struct(call.body);
    const changes = writeChanges.of(rule, args);
    const subject = rule.guard && writeChanges.subjectOf(rule, args);
    const open = await openWrites.begin(changes);
    let sent = false;
    let outcomeKnown = true;
    try {
      const write = { rule, args, subject, changes, user };
      const verdict = await guard.check(write, (read) => this.#send(read, session, 'read'));
      if ('refused' in verdict) {
        const { object, message, resultField } = verdict.refused;
        const fields = { method: call.name, object, user, client: session.peer, reason: message };
        log.warn(fields, 'Refused a write that would have undone a change made elsewhere');
        return { outcome: 'refused', reply: metaException(resultField, message) };
      }

      const logsEvent = rule.effect === 'table' || rule.guard?.object === 'table';
      const eventIsDue = logsEvent ? eventLog?.expectEvent() : undefined;
      // A method that we do not know may really be oneway, and never be answered.
      const mayBeSilent = rule === UNKNOWN_WRITE && call.type === MessageType.ONEWAY;
      sent = true;
      const reply = await this.#send(call, session, mayBeSilent ? 'once' : 'write');
      if (isSuccess(reply)) {
        eventIsDue?.();
        observer?.onWrite(write);
        await verdict.onSuccess();
      }
      return { outcome: 'write', reply };
    } catch (error) {
      outcomeKnown = !sent || (error instanceof UpstreamError && !error.possiblySent);
      return outcomeKnown
        ? unavailable(error, 'The write was not sent')
        : unknownOutcome(call, error);
    } finally {
      if (outcomeKnown) await open.end();
      else open.quarantine();
    }
  }

  async #relay(call: Call, session: Session, kind: CallKind, outcome: Outcome): Promise<Response> {
    try {
      return { outcome, reply: await this.#send(call, session, kind) };
    } catch (error) {
      const mayHaveRun = kind === 'once' && error instanceof UpstreamError && error.possiblySent;
      return mayHaveRun ? unknownOutcome(call, error) : unavailable(error);
    }
  }

  #send(call: Call, { line, user }: Session, kind: CallKind): Promise<Reply> {
    return line ? line.send(call, kind) : this.#parts.upstream.send(call, user, kind);
  }

  #changeSession(call: Call, { action }: SessionRule, session: Session): Answer {
    if (action === 'swallow') return { outcome: 'local' };
    if (action === 'configure') return this.#configure(call, session);

    const args = new Struct(call.body);
    const user = args.text(1);
    const groups = args.field(2, Type.LIST);
    // The metastore, too, hangs up on a bad set_ugi without a reply.
    if (session.user !== undefined || !user || user.length > MAX_USER_LENGTH || !groups) {
      const cause = `set_ugi must come once, with a user of 1 to ${MAX_USER_LENGTH} characters and a list of groups`;
      return { outcome: 'error', close: { reason: 'bad_set_ugi', cause } };
    }
    session.user = user;
    if (session.line) return this.#relay(call, session, 'once', 'pass');
    const body = wrap(0, Type.LIST, call.body.subarray(groups.start, groups.end));
    return { outcome: 'local', reply: { type: MessageType.REPLY, body } };
  }

  async #configure(call: Call, session: Session): Promise<Response> {
    try {
      session.line ??= await this.#parts.upstream.dedicate(session.user);
    } catch (error) {
      return unavailable(error);
    }
    return this.#relay(call, session, 'once', 'pass');
  }
}

function respond(result: Result<Reply>, plan: ReadPlan): Response {
  if ('answer' in result) return { outcome: result.outcome, reply: result.answer };
  const reply = { type: MessageType.REPLY, body: plan.assemble(result.values) };
  return { outcome: result.outcome, reply };
}

/** Never a declared exception: a client could take one for "not found". */
function unavailable(error: unknown, note?: string): Response {
  if (!(error instanceof UpstreamError || error instanceof UnreadableError)) throw error;
  const message = `hms-cache: ${error.message}${note ? `. ${note}` : ''}`;
  return { outcome: 'error', reply: retryableError(message) };
}

/** As a dying metastore would: any reply would claim to know what happened. */
function unknownOutcome({ name }: Call, error: unknown): Response {
  if (!(error instanceof UpstreamError)) throw error;
  const cause = `the outcome of ${name} is unknown: ${error.message}`;
  return { outcome: 'error', close: { reason: 'unknown_outcome', cause } };
}
