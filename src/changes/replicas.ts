import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { every } from '../runtime/clock.js';
import type { Cancel, Clock } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import { EVERYTHING } from './change.js';
import type { Change } from './change.js';
import type { Invalidator } from './invalidator.js';
import { decodeReplicaMessage, encodeReplicaMessage, shortened } from './replica-messages.js';
import type { AnnouncedLease, ReplicaMessage } from './replica-messages.js';
import { SharedRuns } from './shared-runs.js';
import type { SharedStream, StreamEntry } from './valkey-stream.js';

const POLL_MS = 500;
const ENTRIES_PER_READ = 500;
/** A lease is announced again this many times in a quarantine. */
const RENEWALS = 5;

/** What the replicas keep in step: the leases of `write/leases.ts`. */
export interface SharedLeases {
  own(): AnnouncedLease[];
  /** Begins or renews another replica's lease. */
  adopt(replica: string, lease: AnnouncedLease, ms: number): void;
  /** False if there was no such lease. */
  release(id: string): boolean;
  releaseAllOf(replica: string): void;
}

/**
 * Shares leases and flushes with the other replicas through one ordered stream. A replica appends
 * a message before it answers its client, and a read first catches up with the stream. So a read on
 * any replica sees every write that was answered before it.
 */
export class Replicas {
  /** Why the stream is out of reach; undefined while it is not. */
  failure: string | undefined;
  gaps = 0;
  readonly #id = randomUUID();
  readonly #stream: SharedStream;
  readonly #invalidator: Invalidator;
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #holdMs: number;
  readonly #runs = new SharedRuns(() => this.#sync());
  #leases: SharedLeases | undefined;
  /** `joining` already announces, but its cache may not be used yet. */
  #state: 'out' | 'joining' | 'joined' = 'out';
  #cursor = '';
  #timers: Cancel[] = [];
  #stopped = false;

  constructor(
    stream: SharedStream,
    invalidator: Invalidator,
    clock: Clock,
    quarantineMs: number,
    log: Logger,
  ) {
    this.#stream = stream;
    this.#invalidator = invalidator;
    this.#clock = clock;
    this.#log = log;
    this.#holdMs = quarantineMs + quarantineMs / RENEWALS;
  }

  get joined(): boolean {
    return this.#state === 'joined';
  }

  /** Resolves after the first attempt to join. */
  async start(leases: SharedLeases): Promise<void> {
    this.#leases = leases;
    this.#timers = [
      every(this.#clock, POLL_MS, () => void this.#runs.next()),
      every(this.#clock, this.#holdMs / (RENEWALS + 1), () => {
        for (const lease of leases.own()) if (lease.kind !== 'lock') void this.announceLease(lease);
      }),
    ];
    await this.#runs.next();
  }

  stop(): void {
    this.#stopped = true;
    for (const cancel of this.#timers) cancel();
    this.#stream.close();
  }

  /** Applies every message that was appended before this call. False if the stream is out of reach. */
  catchUp(): Promise<boolean> {
    return this.joined ? this.#runs.next() : Promise.resolve(false);
  }

  /** A write goes on even if nobody hears of its lease. */
  async announceLease(lease: AnnouncedLease): Promise<void> {
    if (lease.changes.length === 0) return;
    await this.#announce({
      type: 'begin',
      replica: this.#id,
      holdMs: lease.leftMs ?? this.#holdMs,
      ...brief(lease),
    });
  }

  /** False if the other replicas were not told. */
  async announceEnd(lease: AnnouncedLease): Promise<boolean> {
    return (
      lease.changes.length === 0 ||
      this.#announce({ type: 'end', replica: this.#id, ...brief(lease) })
    );
  }

  /** False if the other replicas were not told. */
  announceFlush(changes: readonly Change[]): Promise<boolean> {
    return this.#announce({ type: 'flush', replica: this.#id, changes: shortened(changes) });
  }

  async #announce(message: ReplicaMessage): Promise<boolean> {
    if (this.#state === 'out') return false;
    try {
      await this.#stream.append(encodeReplicaMessage(message));
      return true;
    } catch (error) {
      this.#dropOut(error);
      return false;
    }
  }

  async #sync(): Promise<boolean> {
    try {
      if (this.joined && !(await this.#readOn())) {
        this.gaps++;
        this.#log.warn('Missed messages from other replicas; all replicas flush everything');
        this.#state = 'out';
      }
      if (!this.joined) await this.#join();
    } catch (error) {
      this.#dropOut(error);
    }
    return this.joined;
  }

  /** False if the last entry read is gone: the stream was trimmed past it, or lost. */
  async #readOn(): Promise<boolean> {
    for (;;) {
      const entries = await this.#stream.readFrom(this.#cursor, ENTRIES_PER_READ);
      if (entries[0]?.[0] !== this.#cursor) return false;
      for (const [id, text] of entries.slice(1)) {
        await this.#invalidator.apply(this.#receive(text, 0), 'replica');
        this.#cursor = id;
      }
      if (entries.length < ENTRIES_PER_READ) return true;
    }
  }

  /** Has every replica flush, and learns from the stream's past which writes are still open. */
  async #join(): Promise<void> {
    // Writes wait for their announcements once it is joining, so Valkey must first show life.
    await this.#stream.readFrom(undefined, 1);
    this.#state = 'joining';
    const [replica, holdMs, open] = [this.#id, this.#holdMs, this.#leases?.own().map(brief) ?? []];
    const own = await this.#stream.append(
      encodeReplicaMessage({ type: 'join', replica, holdMs, open }),
    );
    for await (const [id, text] of this.#entriesBefore(own)) {
      this.#receive(text, parseInt(own) - parseInt(id));
    }
    this.#cursor = own;
    await this.#invalidator.apply([EVERYTHING], 'reset');
    // An announcement that failed meanwhile calls for another join.
    if (!(await this.#readOn()) || (this.#state as string) !== 'joining') return;
    this.#state = 'joined';
    this.failure = undefined;
    this.#log.info({ replica }, 'Joined the other replicas through Valkey');
  }

  async *#entriesBefore(end: string): AsyncGenerator<StreamEntry> {
    let from: string | undefined;
    for (let full = true; full;) {
      const entries = await this.#stream.readFrom(from, ENTRIES_PER_READ);
      full = entries.length === ENTRIES_PER_READ;
      for (const entry of entries) {
        if (entry[0] === end) return;
        if (entry[0] !== from) yield entry;
      }
      from = entries.at(-1)?.[0];
    }
  }

  /** Keeps the leases in step, and returns what else the message makes out of date. */
  #receive(text: string, ageMs: number): readonly Change[] {
    const message = decodeReplicaMessage(text);
    if (!message) return [EVERYTHING];
    const { replica } = message;
    if (replica === this.#id) return [];
    switch (message.type) {
      case 'flush':
        return message.changes;
      case 'begin':
        this.#leases?.adopt(replica, message, message.holdMs - ageMs);
        return [];
      case 'end':
        return this.#leases?.release(message.write) ? [] : message.changes;
      case 'join':
        this.#leases?.releaseAllOf(replica);
        for (const lease of message.open)
          this.#leases?.adopt(replica, lease, (lease.leftMs ?? message.holdMs) - ageMs);
        return [EVERYTHING];
    }
  }

  #dropOut(error: unknown): void {
    this.#state = 'out';
    if (this.failure === undefined && !this.#stopped) {
      const effect = 'This replica relays every call and caches nothing until it is back';
      this.#log.error({ cause: causeOf(error) }, `Lost Valkey. ${effect}`);
    }
    this.failure = causeOf(error);
  }
}

function brief(lease: AnnouncedLease): AnnouncedLease {
  return { ...lease, changes: shortened(lease.changes) };
}
