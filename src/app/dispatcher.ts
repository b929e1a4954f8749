import { levels } from 'pino';
import type { Logger } from 'pino';
import { ruleFor } from '../hive/methods/index.js';
import type { Rule } from '../hive/rules.js';
import { identityOf } from '../identity/identity.js';
import type { Identity } from '../identity/identity.js';
import { acceptSetUgi, ignoreSetUgi, SET_UGI_RULES } from '../identity/set-ugi.js';
import type { CallCounts } from '../metrics/call-counts.js';
import type { CallTimes } from '../metrics/call-times.js';
import type { ReadPath } from '../read/read-path.js';
import type { SqlSchema } from '../read/sql/sql-schema.js';
import type { Clock } from '../runtime/clock.js';
import type { Answer, CallHandler, ClientAddress, Response } from '../transport/response.js';
import { Configurer } from '../upstream/configurer.js';
import type { TokenCalls } from '../upstream/kerberos/token-calls.js';
import type { RestartWait } from '../upstream/restart-wait.js';
import { Session } from '../upstream/session.js';
import type { Upstream } from '../upstream/upstream.js';
import { LARGE_VALUE_BYTES, measure } from '../wire/extents.js';
import type { Call, Message } from '../wire/protocol.js';
import type { Ledger } from '../write/guard/ledger.js';
import type { WritePath } from '../write/write-path.js';
import type { AuditLog } from './audit-log.js';

export interface DispatcherParts {
  readonly clock: Clock;
  readonly log: Logger;
  readonly upstream: Upstream;
  readonly restartWait: RestartWait;
  readonly reads: ReadPath;
  readonly writes: WritePath;
  readonly ledger: Pick<Ledger, 'keepSuspects'>;
  readonly callTimes: CallTimes;
  readonly callCounts: CallCounts;
  readonly sql: SqlSchema | undefined;
  readonly audit: AuditLog | undefined;
  /** With Kerberos only. */
  readonly tokenCalls: TokenCalls | undefined;
}

const DEBUG_LEVEL = levels.values.debug;

/** Looks each call up in the method table, hands it to its path, and records how it ended. */
export class Dispatcher {
  readonly #parts: DispatcherParts;
  readonly #configurer: Configurer;

  constructor(parts: DispatcherParts) {
    this.#parts = parts;
    this.#configurer = new Configurer(parts.upstream);
  }

  openHandler(client: ClientAddress, user: string | undefined): CallHandler {
    // A socket forgets its peer when it closes, which may be before a call's line is written.
    if (this.#parts.audit) void client.peer;
    const session = new Session(client, this.#parts.upstream);
    if (user !== undefined) session.identity = identityOf(user);
    return new SessionHandler(this, session);
  }

  /** A hit is answered synchronously. */
  handle(call: Message, session: Session): Answer {
    const { clock, restartWait, ledger } = this.#parts;
    const startedAt = clock.now();
    const rule = ruleFor(call.name);
    const releaseSuspects = rule.kind === 'write' && rule.guard ? ledger.keepSuspects() : undefined;
    const answer =
      call.body.length > LARGE_VALUE_BYTES
        ? measure(call.body).then(() => this.#route(call, rule, session, startedAt, clock.now()))
        : this.#route(call, rule, session, startedAt, startedAt);
    if (!(answer instanceof Promise)) return this.#record(call, rule, session, startedAt, answer);
    const record = (response: Response): Response =>
      this.#record(call, rule, session, startedAt, response);
    const again = (): Answer => this.#route(call, rule, session, startedAt, clock.now());
    const response = answer.then((first) =>
      first.close ? restartWait.rideOut(first, session, again).then(record) : record(first),
    );
    return releaseSuspects ? response.finally(releaseSuspects) : response;
  }

  noteGone(session: Session): void {
    session.gone = true;
    this.#parts.upstream.pool.noteClientGone();
    this.#parts.restartWait.noteGone(session);
  }

  #route(call: Message, rule: Rule, session: Session, arrivedAt: number, now: number): Answer {
    const { sql, clock } = this.#parts;
    const own = sql?.answer(call, rule, session, () =>
      this.#toPath(call, rule, session, arrivedAt, clock.now()),
    );
    return own ?? this.#toPath(call, rule, session, arrivedAt, now);
  }

  #toPath(call: Message, rule: Rule, session: Session, arrivedAt: number, now: number): Answer {
    switch (rule.kind) {
      case 'read':
        return this.#parts.reads.read(call, rule, session, now);
      case 'write':
        return this.#parts.writes.write(call, rule, session, arrivedAt);
      case 'lock':
        return this.#parts.writes.relayLockCall(call, rule, session);
      case 'pass':
        if (rule.token && this.#parts.tokenCalls)
          return this.#parts.tokenCalls.relay(call, rule.token, session);
        return session.relay(call, rule.repeatable ? 'read' : 'once', 'pass');
      case 'session':
        if (rule.action === 'identify') return this.#identify(call, session);
        return rule.action === 'configure'
          ? this.#configurer.configure(call, session)
          : { outcome: 'local' };
    }
  }

  #identify(call: Call, session: Session): Response {
    const { identity } = session;
    const accepted = this.#parts.upstream.logins
      ? { identity, reply: ignoreSetUgi(call) }
      : acceptSetUgi(call, identity);
    if (!accepted?.reply)
      return { outcome: 'error', close: { reason: 'bad_set_ugi', cause: SET_UGI_RULES } };
    session.identity = accepted.identity;
    return { outcome: 'local', reply: accepted.reply };
  }

  #record(
    call: Call,
    rule: Rule,
    session: Session,
    startedAt: number,
    response: Response,
  ): Response {
    const { clock, callTimes, callCounts, audit, log } = this.#parts;
    const { outcome, reason } = response;
    const ms = clock.now() - startedAt;
    callTimes.observe(outcome, ms);
    callCounts.count(call.name, outcome);
    audit?.record(call, rule, session, response);
    if (log.levelVal <= DEBUG_LEVEL) {
      const [{ identity, client }, method] = [session, call.name];
      log.debug({ method, outcome, reason, ms, user: identity.user, client: client.peer }, 'Call');
    }
    return response;
  }
}

class SessionHandler implements CallHandler {
  readonly #dispatcher: Dispatcher;
  readonly #session: Session;

  constructor(dispatcher: Dispatcher, session: Session) {
    this.#dispatcher = dispatcher;
    this.#session = session;
  }

  get identity(): Identity {
    return this.#session.identity;
  }

  handle(call: Message): Answer {
    return this.#dispatcher.handle(call, this.#session);
  }

  noteGone(): void {
    this.#dispatcher.noteGone(this.#session);
  }
}
