import type { Logger } from 'pino';
import type { WorkloadObserver } from '../advice/workload-observer.js';
import type { EventLog } from '../changes/event-log.js';
import { UNKNOWN_WRITE } from '../hive/methods/index.js';
import type { WriteRule } from '../hive/rules.js';
import { causeOf } from '../runtime/errors.js';
import type { ThrottledLog } from '../runtime/throttled-log.js';
import type { Response } from '../transport/response.js';
import { UpstreamError } from '../upstream/errors.js';
import { failedCall, unavailable } from '../upstream/failures.js';
import { metaException } from '../upstream/own-calls.js';
import type { Session } from '../upstream/session.js';
import { MessageType } from '../wire/protocol.js';
import type { Message } from '../wire/protocol.js';
import { isSuccess } from '../wire/result.js';
import { Struct } from '../wire/struct.js';
import type { UndoGuard } from './guard/undo-guard.js';
import type { OpenWrites } from './open-writes.js';
import type { WriteChanges } from './write-changes.js';

export interface WritePathParts {
  readonly writeChanges: WriteChanges;
  readonly openWrites: OpenWrites;
  readonly guard: UndoGuard;
  readonly eventLog: EventLog | undefined;
  readonly observer: WorkloadObserver | undefined;
  readonly log: Logger;
  readonly warnings: ThrottledLog;
}

/** The path of a write, from top to bottom. */
export class WritePath {
  unknownMethods = 0;
  readonly #parts: WritePathParts;

  constructor(parts: WritePathParts) {
    this.#parts = parts;
  }

  /** The write runs to its end here whether or not its client stays. */
  async write(call: Message, rule: WriteRule, session: Session): Promise<Response> {
    const { writeChanges, openWrites, guard, eventLog, observer, log, warnings } = this.#parts;
    const { identity, client } = session;
    if (rule === UNKNOWN_WRITE) {
      this.unknownMethods++;
      const fields = { method: call.name, client: client.peer };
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
      const write = { rule, args, subject, changes, user: identity.user };
      const verdict = await guard.check(write, (read) => session.send(read, 'read'));
      if ('refused' in verdict) {
        const { object, message, resultField } = verdict.refused;
        const fields = {
          method: call.name,
          object,
          user: identity.user,
          client: client.peer,
          reason: message,
        };
        log.warn(fields, 'Refused a write that would have undone a change made elsewhere');
        return { outcome: 'refused', reply: metaException(resultField, message) };
      }

      const logsEvent = rule.effect === 'table' || rule.guard?.object === 'table';
      const eventIsDue = logsEvent ? eventLog?.expectEvent() : undefined;
      const mayBeSilent = rule === UNKNOWN_WRITE && call.type === MessageType.ONEWAY;
      sent = true;
      const reply = await session.send(call, mayBeSilent ? 'once' : 'write');
      if (isSuccess(reply)) {
        eventIsDue?.();
        observer?.onWrite(rule, args, changes);
        await verdict.onSuccess();
      }
      return { outcome: 'write', reply };
    } catch (error) {
      outcomeKnown = !sent || (error instanceof UpstreamError && !error.possiblySent);
      return outcomeKnown
        ? unavailable(`${causeOf(error)}. The write was not sent`)
        : failedCall(call, 'write', error);
    } finally {
      if (outcomeKnown) await open.end();
      else open.quarantine();
    }
  }
}
