import type { Logger } from 'pino';
import type { Scope } from '../cache/types.js';
import type { Identity } from '../identity/identity.js';
import { trueWithin } from '../runtime/clock.js';
import type { Cancel, Clock } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import { UpstreamError } from '../upstream/errors.js';
import type { Upstream } from '../upstream/upstream.js';
import { EVERYTHING } from './change.js';
import type { Change } from './change.js';
import { changesOf } from './event-changes.js';
import type { EventOptions } from './event-changes.js';
import type { Invalidator, Source } from './invalidator.js';
import { LogCursor } from './log-cursor.js';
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
  /**
   * Called as a poll begins. If the poll then applies all changes of an exact log, the returned
   * function is called with the scopes that have changed since the last such poll.
   */
  readonly beginCheck: () => (changed: readonly Scope[]) => void;
}

/** Past this many scopes and items, a check reports that anything may have changed. */
const MAX_REPORTED_CHANGES = 20_000;
/** Refused polls back off up to this pause, because the metastore logs every refusal. */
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
  /** Undefined until the log is usable, and while it is off. It is kept while the log is out of reach. */
  #cursor: LogCursor | undefined;
  /** The last id seen while the log seemed off or empty. A higher one proves that it is on. */
  #idleAt: number | undefined;
  #repeatedId = false;
  /**
   * The cursor's id before a relayed write that must have left an event. If the next poll still finds
   * this id, the log is off.
   */
  #mustPass: number | undefined;
  /** A write failed to move the log, so the metastore's settings no longer count as proof. */
  #disproved = false;
  /** False for a log that was seen to move, though the settings show no listener. */
  #showedListener = false;
  #surveyedConnections = 0;
  /** The log's exactness, as the last poll found it. */
  #finding: Exactness = 'not_usable';
  /**
   * Set while the log is inexact. Changes may be missed meanwhile, so everything is flushed before it
   * counts as exact again.
   */
  #mayHaveMissed = false;
  #changedSinceCheck: Scope[] = [];
  #changesToReport = 0;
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
    const before = this.state === 'usable' ? this.#cursor?.id : undefined;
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
      this.#enter(error instanceof UpstreamError ? 'unreachable' : 'refused', causeOf(error));
    }
    await this.#noteFinding(this.#judgeExactness());
    this.#pollingSince = undefined;
    if (this.state === 'usable') this.#syncedAt = askedAt;
    if (this.#finding !== 'exact') return false;
    endCheck(this.#changedSinceCheck.splice(0));
    this.#changesToReport = 0;
    return true;
  }

  async #readOn(): Promise<void> {
    const mustPass = this.#mustPass;
    this.#mustPass = undefined;
    const id = await this.#reader.currentId();
    const cursor = this.#cursor;
    if (!cursor) return this.#awaitProof(id);
    if (id === cursor.id && id === mustPass) {
      this.#disproved = true;
      return this.#turnOff(id);
    }
    // The metastore may have come back from an outage without its listener.
    const mayBeOff = this.state !== 'usable' && id === cursor.id && this.#showedListener;
    if (mayBeOff && !(await this.#reader.hasListener())) return this.#turnOff(id);
    const gap = await cursor.advance(this.#reader, id, async (event) => {
      await this.#apply(await changesOf(event, this.#parts), 'event');
      this.applied++;
    });
    this.#repeatedId ||= cursor.sawRepeatedId;
    if (gap !== undefined) await this.#skipGap(id, gap);
    this.#enter('usable');
  }

  #turnOff(id: number, state: LogState = 'off'): void {
    this.#cursor = undefined;
    this.#idleAt = id;
    this.#enter(state);
  }

  /** A log that is off looks like an idle one. It must move, or the settings must show a listener. */
  async #awaitProof(id: number): Promise<void> {
    if (this.#idleAt !== undefined && id > this.#idleAt) {
      this.#disproved = false;
    } else {
      const configured = !this.#disproved && (await this.#reader.hasListener());
      if (!configured || id === 0) return this.#turnOff(id, configured ? 'empty' : 'off');
    }
    this.#showedListener = await this.#reader.hasListener();
    await this.#startAfresh(id);
    this.#enter('usable');
  }

  async #skipGap(id: number, cause: string): Promise<void> {
    this.gaps++;
    this.#parts.log.warn({ cause }, 'Skipped part of the event log, and flushed everything');
    await this.#startAfresh(id);
  }

  async #startAfresh(id: number): Promise<void> {
    this.#cursor = new LogCursor(id);
    await this.#apply([EVERYTHING], 'reset');
  }

  async #apply(changes: readonly Change[], source: Source): Promise<void> {
    const { scopes } = await this.#parts.invalidator.apply(changes, source);
    for (const scope of scopes) {
      this.#changedSinceCheck.push(scope);
      this.#changesToReport += 1 + (scope.items?.length ?? 0);
    }
    if (this.#changesToReport > MAX_REPORTED_CHANGES) this.#changedSinceCheck = [{ path: [] }];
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
    if (finding === this.#finding || this.#stopped) return;
    if (finding === 'exact' && this.#mayHaveMissed) await this.#apply([EVERYTHING], 'reset');
    // An outage, or a server that has not been asked yet, says nothing against the log.
    if (finding !== 'not_usable' && finding !== 'unverified')
      this.#mayHaveMissed = finding !== 'exact';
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
