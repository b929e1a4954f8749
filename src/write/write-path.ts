import type { Logger } from 'pino';
import type { WorkloadObserver } from '../advice/workload-observer.js';
import type { EventLog } from '../changes/event-log.js';
import { UNKNOWN_WRITE } from '../hive/methods/index.js';
import type { LockRule, WriteRule } from '../hive/rules.js';
import type { ThrottledLog } from '../runtime/throttled-log.js';
import type { Response } from '../transport/response.js';
import { UpstreamError } from '../upstream/errors.js';
import { failedCall, unavailable } from '../upstream/failures.js';
import { metaException } from '../upstream/own-calls.js';
import type { Session } from '../upstream/session.js';
import { MessageType } from '../wire/protocol.js';
import type { Call, Message } from '../wire/protocol.js';
import { isSuccess } from '../wire/result.js';
import { Struct } from '../wire/struct.js';
import { UnreadableError } from './guard/current-objects.js';
import type { Guard, Write } from './guard/guard.js';
import type { Leases } from './leases.js';
import type { Locks } from './locks.js';
import { changesOfWrite } from './write-changes.js';

export interface WritePathParts {
  readonly defaultCatalog: string;
  readonly quarantineMs: number;
  readonly leases: Leases;
  readonly locks: Locks;
  readonly guard: Guard;
  readonly eventLog: EventLog | undefined;
  readonly observer: WorkloadObserver | undefined;
  readonly log: Logger;
  readonly warnings: ThrottledLog;
}

/**
 * The path of a write, from top to bottom: take a lease on what it can change, ask the guard, send
 * it at most once, and end the lease before the client is answered. It runs to its end whether or
 * not its client stays.
 */
export class WritePath {
  unknownMethods = 0;
  readonly #parts: WritePathParts;

  constructor(parts: WritePathParts) {
    this.#parts = parts;
  }

  async write(call: Message, rule: WriteRule, session: Session): Promise<Response> {
    const { defaultCatalog, quarantineMs, leases, locks } = this.#parts;
    if (rule === UNKNOWN_WRITE) this.#noteUnknownMethod(call, session);
    const args = new Struct(call.body);
    const write = { rule, args, session, changes: changesOfWrite(rule, args, defaultCatalog) };
    const lease = await leases.begin(write.changes);
    let leaseGoesOn = false;
    try {
      const response = await this.#guardAndSend(call, write, session);
      const { reply, close } = response;
      if (close?.reason === 'unknown_outcome') {
        leaseGoesOn = true;
        await leases.extend(lease, 'quarantine', quarantineMs);
      } else if (reply && isSuccess(reply)) {
        if (rule.effect === 'lock') leaseGoesOn = await locks.afterRequest(args, reply, lease);
        if (rule.locks) await locks.afterCall(rule.locks, args, reply, session);
      }
      return response;
    } finally {
      if (!leaseGoesOn) await leases.end(lease);
    }
  }

  /** Relays a call that changes no object, but may grant, renew or release a lock. */
  async relayLockCall(call: Call, rule: LockRule, session: Session): Promise<Response> {
    const response = await session.relay(call, rule.action === 'show' ? 'read' : 'once', 'pass');
    const { reply } = response;
    if (reply && isSuccess(reply))
      await this.#parts.locks.afterCall(rule, new Struct(call.body), reply, session);
    return response;
  }

  async #guardAndSend(call: Message, write: Write, session: Session): Promise<Response> {
    const { guard, eventLog, observer, log } = this.#parts;
    const { rule, args, changes } = write;
    let verdict;
    try {
      verdict = await guard.check(write);
    } catch (error) {
      if (!(error instanceof UpstreamError || error instanceof UnreadableError)) throw error;
      return notSent(error);
    }
    if (verdict.kind !== 'send') {
      const fields = {
        method: call.name,
        object: verdict.object,
        user: session.identity.user,
        client: session.client.peer,
      };
      if (verdict.kind === 'refuse') {
        log.warn(
          { ...fields, reason: verdict.message },
          'Refused a write that would have undone a change made elsewhere',
        );
        return { outcome: 'refused', reply: metaException(verdict.resultField, verdict.message) };
      }
      log.info(fields, 'Carried new statistics over to a version that was changed elsewhere');
    }

    const logsEvent = rule.effect === 'table' || rule.guard?.object === 'table';
    const eventIsDue = logsEvent ? eventLog?.expectEvent() : undefined;
    // A method that we do not know may really be oneway, and never be answered.
    const kind = rule === UNKNOWN_WRITE && call.type === MessageType.ONEWAY ? 'once' : 'write';
    let reply;
    try {
      reply = await session.send(
        verdict.kind === 'send' ? call : { name: call.name, body: verdict.body },
        kind,
      );
    } catch (error) {
      return error instanceof UpstreamError && !error.possiblySent
        ? notSent(error)
        : failedCall(call, kind, error);
    }
    if (isSuccess(reply)) {
      eventIsDue?.();
      observer?.onWrite(rule, args, changes);
    }
    return { outcome: 'write', reply };
  }

  #noteUnknownMethod({ name }: Call, { client }: Session): void {
    this.unknownMethods++;
    const message = 'An unknown method may be a write: flushed everything';
    this.#parts.warnings.warn('unknown method', { method: name, client: client.peer }, message);
  }
}

function notSent({ message }: Error): Response {
  return unavailable(`${message}. The write was not sent`);
}
