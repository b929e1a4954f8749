import type { Logger } from 'pino';
import type { Scope } from '../cache/types.js';
import type { Identity } from '../identity/identity.js';
import { trueWithin } from '../runtime/clock.js';
import type { Cancel, Clock } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import { Pacer } from '../runtime/pacer.js';
import { UpstreamError } from '../upstream/errors.js';
import type { Upstream } from '../upstream/upstream.js';
import { EVERYTHING } from './change.js';
import type { Change } from './change.js';
import { changesOf } from './event-changes.js';
import type { EventOptions } from './event-changes.js';
import type { Invalidator, Source } from './invalidator.js';
import { LogReader } from './log-reader.js';
import { explainExactness, explainLogState } from './log-state.js';
import type { Exactness, LogState } from './log-state.js';
import { ServerSurvey } from './server-survey.js';
import { SharedRuns } from './shared-runs.js';

export interface EventLogParts extends EventOptions {
  readonly clock: Clock;
  readonly log: Logger;
  readonly upstream: Upstream;
  readonly identity: Identity;
  readonly invalidator: Invalidator;
  readonly pollInterval: number;
  readonly exact: 'auto' | 'true' | 'false';
  /** Called as a poll begins. Its result is called if the poll finds all changes of an exact log. */
  readonly beginCheck: () => (changed: readonly Scope[]) => void;
}

const EVENTS_PER_CALL = 200;
/** Past this, starting afresh is quicker than reading the backlog, and leaves nothing stale. */
const MAX_BACKLOG = 5000;
const PARSE_STRIDE_BYTES = 1 << 20;
/** A refused poll is tried ever more seldom, because the metastore logs every refusal. */
const LONGEST_REFUSED_PAUSE_MS = 30_000;
/** A read waits no longer than this for a check. It then goes to the metastore. */
export const CHECK_DEADLINE_MS = 1000;

/**
 * Follows the metastore's notification log, and turns its events into invalidations. A poll asks
 * for the newest id, and reads the events up to it. Polls run on a timer, and also whenever a read
 * needs a check.
 */
export class EventLog {
  /** Undefined until the first poll ends. */
  state: LogState | undefined;
  applied = 0;
  gaps = 0;
  readonly #parts: EventLogParts;
  readonly #reader: LogReader;
  readonly #survey: ServerSurvey;
  readonly #polls = new SharedRuns(() => this.#poll());
  /** The last id seen. While the log is usable, all events up to it are applied. */
  #cursor: number | undefined;
  #eventsAtCursor = 1;
  #repeatedId = false;
  /** The cursor before a relayed write that must have left an event. */
  #mustPass: number | undefined;
  /** A write failed to move the log, so the metastore's settings no longer count as proof. */
  #disproved = false;
  #surveyedConnections = 0;
  /** What the last poll found. Entries that were kept under another finding cannot be checked. */
  #finding: Exactness = 'not_usable';
  #changedSinceCheck: Scope[] = [];
  #syncedAt: number | undefined;
  #pollingSince: number | undefined;
  #awaitedCheck: { poll: Promise<boolean>; inTime: Promise<boolean> } | undefined;
  #cancelPoll: Cancel | undefined;
  #stopped = false;

  constructor(parts: EventLogParts) {
    this.#parts = parts;
    this.#reader = new LogReader(parts.upstream, parts.identity);
    this.#survey = new ServerSurvey(parts.upstream, parts.identity);
  }

  /** How long ago the cache was last known to reflect the whole log. */
  get lagMs(): number | undefined {
    return this.#syncedAt === undefined ? undefined : this.#parts.clock.now() - this.#syncedAt;
  }

  get exactness(): Exactness {
    return this.#finding === 'exact' ? this.#judgeExactness() : this.#finding;
  }

  /** Resolves after the first poll. */
  async start(pause = this.#parts.pollInterval): Promise<void> {
    await this.#polls.next();
    if (this.#stopped) return;
    const { clock, pollInterval } = this.#parts;
    const refused = this.state === 'refused';
    const longer = Math.max(Math.min(pause * 2, LONGEST_REFUSED_PAUSE_MS), pollInterval);
    this.#cancelPoll = clock.after(refused ? pause : pollInterval, () => {
      void this.start(refused ? longer : pollInterval);
    });
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelPoll?.();
    this.#reader.close();
  }

  /** Resolves with true once every change that was committed before this call is applied. */
  check(): Promise<boolean> {
    const { clock } = this.#parts;
    const stuck =
      this.#pollingSince !== undefined && clock.now() - this.#pollingSince >= CHECK_DEADLINE_MS;
    if (stuck || this.exactness !== 'exact') return Promise.resolve(false);
    const poll = this.#polls.next();
    if (this.#awaitedCheck?.poll !== poll) {
      this.#awaitedCheck = { poll, inTime: trueWithin(clock, CHECK_DEADLINE_MS, poll) };
    }
    return this.#awaitedCheck.inTime;
  }

  /** Call it before a table write is sent, and the function that it returns after a success. */
  expectEvent(): () => void {
    const before = this.state === 'usable' ? this.#cursor : undefined;
    return () => {
      if (before !== undefined) this.#mustPass = Math.max(before, this.#mustPass ?? before);
    };
  }

  /** Resolves with whether the log is exact and all of it is applied. */
  async #poll(): Promise<boolean> {
    const askedAt = (this.#pollingSince = this.#parts.clock.now());
    const endCheck = this.#parts.beginCheck();
    try {
      await this.#readOn();
      if (this.state === 'usable') await this.#surveyServers();
    } catch (error) {
      this.#cursor = undefined;
      this.#enter(error instanceof UpstreamError ? 'unreachable' : 'refused', causeOf(error));
    }
    await this.#noteFinding(this.#judgeExactness());
    this.#pollingSince = undefined;
    if (this.state === 'usable') this.#syncedAt = askedAt;
    if (this.#finding === 'exact') endCheck(this.#changedSinceCheck);
    this.#changedSinceCheck = [];
    return this.#finding === 'exact';
  }

  async #readOn(): Promise<void> {
    const mustPass = this.#mustPass;
    this.#mustPass = undefined;
    const id = await this.#reader.currentId();
    if (this.state !== 'usable' || this.#cursor === undefined) return this.#awaitProof(id);
    if (id !== mustPass || id !== this.#cursor) return this.#follow(this.#cursor, id);
    this.#disproved = true;
    this.#enter('off');
  }

  /** A log that is off looks like an idle one. It must move, or the settings must show a listener. */
  async #awaitProof(id: number): Promise<void> {
    if (this.#cursor !== undefined && id > this.#cursor) {
      this.#disproved = false;
    } else {
      const configured = !this.#disproved && (await this.#reader.hasListener());
      this.#cursor = id;
      if (!configured || id === 0) return this.#enter(configured ? 'empty' : 'off');
    }
    await this.#startAfresh(id);
    this.#enter('usable');
  }

  async #follow(cursor: number, id: number): Promise<void> {
    if (id < cursor) {
      this.#repeatedId = true;
      return this.#skipGap(id, 'its id went back');
    }
    if (id - cursor > MAX_BACKLOG) return this.#skipGap(id, `${id - cursor} events are waiting`);
    const pacer = new Pacer(PARSE_STRIDE_BYTES);
    while (cursor < id) {
      // The last event is asked for again, because a second one may have taken its id since.
      const events = await this.#reader.eventsAfter(cursor - 1, EVENTS_PER_CALL + 1);
      const again = events.filter(([eventId]) => eventId === cursor).length;
      if (again === events.length) return this.#skipGap(id, `the events after ${cursor} are gone`);
      const hasTwin = again > this.#eventsAtCursor;
      if (hasTwin) this.#eventsAtCursor = 0;
      for (const [eventId, event] of events.slice(hasTwin ? 0 : again)) {
        if (eventId !== cursor && eventId !== cursor + 1)
          return this.#skipGap(id, `event ${eventId} follows ${cursor}`);
        this.#eventsAtCursor = eventId === cursor ? this.#eventsAtCursor + 1 : 1;
        if (this.#eventsAtCursor > 1) this.#repeatedId = true;
        await this.#apply(await changesOf(event, this.#parts), 'event');
        this.#cursor = cursor = eventId;
        this.applied++;
        if (pacer.due(event.message?.length)) await pacer.pause();
      }
    }
  }

  async #skipGap(id: number, cause: string): Promise<void> {
    this.gaps++;
    this.#parts.log.warn({ cause }, 'Skipped part of the event log, and flushed everything');
    await this.#startAfresh(id);
  }

  async #startAfresh(id: number): Promise<void> {
    this.#cursor = id;
    this.#eventsAtCursor = 1;
    await this.#apply([EVERYTHING], 'reset');
  }

  async #apply(changes: readonly Change[], source: Source): Promise<void> {
    const { scopes } = await this.#parts.invalidator.apply(changes, source);
    this.#changedSinceCheck.push(...scopes);
  }

  async #surveyServers(): Promise<void> {
    if (this.#parts.exact !== 'auto') return;
    if (this.#surveyedConnections !== this.#reader.connections) this.#survey.distrust();
    this.#surveyedConnections = this.#reader.connections;
    await this.#survey.update();
  }

  #judgeExactness(): Exactness {
    const { exact } = this.#parts;
    if (this.state !== 'usable') return 'not_usable';
    if (exact !== 'auto') return exact === 'true' ? 'exact' : 'setting';
    const surveyed = this.#survey.exactness;
    return surveyed === 'exact' && this.#repeatedId ? 'repeated_id' : surveyed;
  }

  async #noteFinding(finding: Exactness): Promise<void> {
    const before = this.#finding;
    if (finding === before || this.#stopped) return;
    // Changes may have gone unseen until now. A log that has just become usable was flushed for that.
    if (finding === 'exact' && before !== 'not_usable') await this.#apply([EVERYTHING], 'reset');
    this.#finding = finding;
    if (finding === 'not_usable') return;
    const { log, strict } = this.#parts;
    if (strict && finding !== 'exact')
      log.warn(`${explainExactness(finding)}. Every read goes to the metastore`);
    else log.info(explainExactness(finding));
  }

  #enter(state: LogState, cause?: string): void {
    if (state === this.state || this.#stopped) return;
    this.state = state;
    const { identity, strict, log } = this.#parts;
    const meaning = explainLogState(state, identity.user);
    if (state === 'usable') return log.info(meaning);
    const fallback = strict ? 'every read goes to the metastore' : 'entries expire by TTL alone';
    log.warn({ cause }, `${meaning}. Until then, ${fallback}`);
  }
}
