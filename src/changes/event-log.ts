import type { Logger } from 'pino';
import type { Cancel, Clock } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import { Pacer } from '../runtime/pacer.js';
import { UpstreamError } from '../upstream/errors.js';
import { EVERYTHING } from './change.js';
import { changesOf } from './event-changes.js';
import type { EventOptions } from './event-changes.js';
import type { Invalidator } from './invalidator.js';
import type { LogReader } from './log-reader.js';
import { explainLogState } from './log-state.js';
import type { LogState } from './log-state.js';
import { SharedRuns } from './shared-runs.js';

export interface EventLogOptions extends EventOptions {
  readonly clock: Clock;
  readonly pollInterval: number;
  readonly user: string | undefined;
}

const EVENTS_PER_CALL = 200;
/** Past this, starting afresh is quicker than reading the backlog, and leaves nothing stale. */
const MAX_BACKLOG = 5000;
const PARSE_STRIDE_BYTES = 1 << 20;
/** The metastore logs every refusal. */
const LONGEST_REFUSED_PAUSE_MS = 30_000;

/** Follows the metastore's notification log, and turns its events into invalidations. */
export class EventLog {
  /** Undefined until the first poll ends. */
  state: LogState | undefined;
  applied = 0;
  gaps = 0;
  readonly #reader: LogReader;
  readonly #invalidator: Invalidator;
  readonly #options: EventLogOptions;
  readonly #log: Logger;
  readonly #runs = new SharedRuns(() => this.#poll());
  /** The last id seen, and while the log is usable, the last applied. */
  #cursor: number | undefined;
  /** An id that a relayed write must have left behind. */
  #mustPass: number | undefined;
  /** A write failed to move the log, so its settings no longer count as proof. */
  #disproved = false;
  #syncedAt: number | undefined;
  #cancelPoll: Cancel | undefined;
  #stopped = false;

  constructor(reader: LogReader, invalidator: Invalidator, options: EventLogOptions, log: Logger) {
    this.#reader = reader;
    this.#invalidator = invalidator;
    this.#options = options;
    this.#log = log;
  }

  /** How long ago the cache was last known to reflect the whole log. */
  get lagMs(): number | undefined {
    return this.#syncedAt === undefined ? undefined : this.#options.clock.now() - this.#syncedAt;
  }

  /** Resolves after the first poll. */
  async start(pause = this.#options.pollInterval): Promise<void> {
    await this.#runs.next();
    if (this.#stopped) return;
    const { clock, pollInterval } = this.#options;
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

  catchUp(): Promise<boolean> {
    return this.state === 'usable' ? this.#runs.next() : Promise.resolve(false);
  }

  /** Call it before a table write is sent, and the function that it returns after a success. */
  expectEvent(): () => void {
    const before = this.state === 'usable' ? this.#cursor : undefined;
    return () => {
      if (before !== undefined) this.#mustPass = Math.max(before, this.#mustPass ?? before);
    };
  }

  async #poll(): Promise<boolean> {
    const askedAt = this.#options.clock.now();
    const mustPass = this.#mustPass;
    this.#mustPass = undefined;
    try {
      const id = await this.#reader.currentId();
      if (this.state !== 'usable' || this.#cursor === undefined) {
        await this.#judge(id);
      } else if (id === mustPass && id === this.#cursor) {
        this.#disproved = true;
        this.#enter('off');
      } else {
        await this.#follow(this.#cursor, id);
      }
    } catch (error) {
      this.#cursor = undefined;
      this.#enter(error instanceof UpstreamError ? 'unreachable' : 'refused', causeOf(error));
    }
    if (this.state === 'usable') this.#syncedAt = askedAt;
    return this.state === 'usable';
  }

  /** A log that is off looks like an idle one, so it must prove itself. */
  async #judge(id: number): Promise<void> {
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
    if (id < cursor) return this.#skipGap(id, 'its id went back');
    if (id - cursor > MAX_BACKLOG) return this.#skipGap(id, `${id - cursor} events are waiting`);
    const pacer = new Pacer(PARSE_STRIDE_BYTES);
    while (cursor < id) {
      const events = await this.#reader.eventsAfter(cursor, EVENTS_PER_CALL);
      if (events.length === 0) return this.#skipGap(id, `the events after ${cursor} are gone`);
      for (const [eventId, event] of events) {
        if (eventId !== cursor + 1) return this.#skipGap(id, `event ${eventId} follows ${cursor}`);
        await this.#invalidator.apply(await changesOf(event, this.#options), 'event');
        this.#cursor = cursor = eventId;
        this.applied++;
        if (pacer.due(event.message?.length)) await pacer.pause();
      }
    }
  }

  async #skipGap(id: number, cause: string): Promise<void> {
    this.gaps++;
    this.#log.warn({ cause }, 'Skipped part of the event log, and flushed everything');
    await this.#startAfresh(id);
  }

  async #startAfresh(id: number): Promise<void> {
    this.#cursor = id;
    await this.#invalidator.apply([EVERYTHING], 'reset');
  }

  #enter(state: LogState, cause?: string): void {
    if (state === this.state || this.#stopped) return;
    this.state = state;
    const { user, strict } = this.#options;
    const meaning = explainLogState(state, user);
    if (state === 'usable') return this.#log.info(meaning);
    const fallback = strict ? 'every read goes to the metastore' : 'entries expire by TTL alone';
    this.#log.warn({ cause }, `${meaning}. Until then, ${fallback}`);
  }
}
