import type { Logger } from 'pino';
import type { WorkloadObserver } from '../advice/workload-observer.js';
import { EVERYTHING } from '../changes/change.js';
import type { EventLog } from '../changes/event-log.js';
import type { Replicas } from '../changes/replicas.js';
import { UNKNOWN_WRITE } from '../hive/methods/index.js';
import type { LockRule, WriteRule } from '../hive/rules.js';
import { Pacer } from '../runtime/pacer.js';
import type { ThrottledLog } from '../runtime/throttled-log.js';
import type { Response } from '../transport/response.js';
import { SettingRefused, UpstreamError } from '../upstream/errors.js';
import { failedCall, unavailable } from '../upstream/failures.js';
import { isUnknownMethod, metaException } from '../upstream/own-calls.js';
import type { Session } from '../upstream/session.js';
import { MessageType } from '../wire/protocol.js';
import type { Call, Message } from '../wire/protocol.js';
import { isSuccess } from '../wire/result.js';
import { Struct } from '../wire/struct.js';
import { UnreadableError } from './guard/current-objects.js';
import type { Guard, Verdict, Write } from './guard/guard.js';
import type { Lease, Leases } from './leases.js';
import type { Locks } from './locks.js';
import { changesOfWrite } from './write-changes.js';

export interface WritePathParts {
  readonly defaultCatalog: string;
  readonly quarantineMs: number;
  readonly leases: Leases;
  readonly locks: Locks;
  readonly guard: Guard;
  readonly eventLog: EventLog | undefined;
  readonly replicas: Pick<Replicas, 'whyNoWrites'> | undefined;
  readonly observer: WorkloadObserver | undefined;
  readonly log: Logger;
  readonly warnings: ThrottledLog;
}

const MAX_ACCEPTED_METHODS = 100;
const EARLIER_WRITES_MS = 10_000;
const LARGE_CALL_BYTES = 256 << 10;

/**
 * The path of a write, from top to bottom: take a lease on what it can change, ask the guard, send
 * it at most once, and end the lease before the client is answered. It runs to its end whether or
 * not its client stays.
 */
export class WritePath {
  unknownMethods = 0;
  readonly #parts: WritePathParts;
  /** Methods that the metastore knows and the method table does not. */
  readonly #acceptedMethods = new Set<string>();

  constructor(parts: WritePathParts) {
    this.#parts = parts;
  }

  async write(
    call: Message,
    rule: WriteRule,
    session: Session,
    arrivedAt: number,
  ): Promise<Response> {
    const { defaultCatalog, quarantineMs, leases, locks, replicas } = this.#parts;
    const obstacle = replicas?.whyNoWrites;
    if (obstacle) return unavailable(`${obstacle}. The write was not sent`);
    if (rule === UNKNOWN_WRITE) return this.#writeUnknown(call, session);
    const args = new Struct(call.body);
    const { named, guessed } = await changesOfWrite(rule, args, defaultCatalog);
    // For thousands of partitions, each of these steps is long enough to need a turn of its own.
    const pacer = new Pacer(LARGE_CALL_BYTES);
    if (pacer.due(call.body.length)) await pacer.pause();
    const lease = await leases.begin(named);
    let leaseGoesOn = false;
    try {
      if (pacer.due(call.body.length)) await pacer.pause();
      const response = await this.#guardAndSend(call, lease, {
        rule,
        args,
        session,
        changes: named,
        arrivedAt,
      });
      const { reply, close } = response;
      if (close?.reason === 'unknown_outcome') {
        leaseGoesOn = true;
        await leases.extend(lease, 'quarantine', quarantineMs);
      } else if (reply && isSuccess(reply)) {
        if (guessed.length > 0) await leases.end(await leases.begin(guessed));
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
    const kind = rule.action === 'show' ? 'read' : 'once';
    const priority = kind === 'read' ? 'read' : 'lock';
    // The proxy parses this reply, so it must not be streamed.
    const response = await session.relay(call, kind, 'pass', { priority, largeReply: undefined });
    const { reply } = response;
    if (reply && isSuccess(reply))
      await this.#parts.locks.afterCall(rule, new Struct(call.body), reply, session);
    return response;
  }

  /**
   * After a conflict, Iceberg's client deletes the metadata file of its commit. But it may have sent
   * that commit before, in a call that is still under way. So a refusal says "conflict" only if no
   * earlier write to the table can have committed since the guard's read.
   */
  async #askGuard(write: Write, lease: Lease): Promise<Verdict> {
    const { guard, leases } = this.#parts;
    const earlier = write.rule.guard?.object === 'table' ? leases.earlierWrites(lease) : [];
    const verdict = await guard.check(write);
    if (verdict.kind !== 'refuse' || !verdict.conflict || earlier.length === 0) return verdict;
    const inDoubt = earlier.some(({ kind }) => kind === 'quarantine');
    if (!inDoubt && (await leases.endWithin(earlier, EARLIER_WRITES_MS))) return guard.check(write);
    return { ...verdict, conflict: undefined };
  }

  async #guardAndSend(
    call: Message,
    lease: Lease,
    write: Write & { session: Session },
  ): Promise<Response> {
    const { eventLog, observer, log } = this.#parts;
    const { rule, args, changes, session } = write;
    let verdict;
    try {
      verdict = await this.#askGuard(write, lease);
    } catch (error) {
      if (!(error instanceof UpstreamError || error instanceof UnreadableError)) throw error;
      return notSent(call, error);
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
        const { message, conflict, resultField } = verdict;
        const text = conflict ? `${message} ${conflict}` : message;
        return { outcome: 'refused', reply: metaException(resultField, text) };
      }
      log.info(fields, 'Carried new statistics over to a version that was changed elsewhere');
    }

    const logsEvent = rule.effect === 'table' || rule.guard?.object === 'table';
    const eventIsDue = logsEvent ? eventLog?.expectEvent() : undefined;
    const sent = verdict.kind === 'send' ? call : { name: call.name, body: verdict.body };
    const holdsLocks = rule.effect === 'lock' || rule.effect === 'commit';
    let reply;
    try {
      const options = holdsLocks
        ? ({ priority: 'lock' } as const)
        : { largeReply: session.relayRule('write') };
      reply = await session.send(sent, 'write', options);
    } catch (error) {
      return error instanceof UpstreamError && !error.possiblySent
        ? notSent(call, error)
        : failedCall(call, 'write', error);
    }
    if (isSuccess(reply)) {
      eventIsDue?.();
      observer?.onWrite(rule, args, changes);
    }
    return { outcome: 'write', reply };
  }

  /**
   * Relays a method that is not in the method table, and so may change anything. Most such calls are
   * strays, such as HiveServer2's `OpenSession`, which the metastore rejects too. So the cache is
   * flushed only after the call, unless it was rejected. Once the metastore has accepted a method,
   * later calls of it take a lease on everything first.
   */
  async #writeUnknown(call: Message, session: Session): Promise<Response> {
    const { leases, quarantineMs, warnings } = this.#parts;
    const { name: method } = call;
    const early = this.#acceptedMethods.has(method) ? await leases.begin([EVERYTHING]) : undefined;
    // It may really be oneway, and never be answered.
    const response = await session.relay(
      call,
      call.type === MessageType.ONEWAY ? 'once' : 'write',
      'write',
    );
    const accepted =
      response.reply && response.outcome === 'write' && !isUnknownMethod(response.reply);
    if (!accepted) this.#acceptedMethods.delete(method);
    else if (this.#acceptedMethods.size < MAX_ACCEPTED_METHODS) this.#acceptedMethods.add(method);

    const inDoubt = response.close?.reason === 'unknown_outcome';
    const lease = early ?? (accepted || inDoubt ? await leases.begin([EVERYTHING]) : undefined);
    if (!lease) return response;
    this.unknownMethods++;
    const message = 'An unknown method may be a write: flushed everything';
    warnings.warn('unknown method', { method, client: session.client.peer }, message);
    await (inDoubt ? leases.extend(lease, 'quarantine', quarantineMs) : leases.end(lease));
    return response;
  }
}

/** A write that never left fails as a read does. */
function notSent(call: Call, error: UpstreamError | UnreadableError): Response {
  if (error instanceof SettingRefused) return failedCall(call, 'read', error);
  const message = `${error.message}. The write was not sent`;
  if (error instanceof UnreadableError) return unavailable(message);
  return failedCall(call, 'read', new UpstreamError(error.code, message));
}
