import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { every } from '../runtime/clock.js';
import type { Cancel, Clock } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import { EVERYTHING } from './change.js';
import type { Change } from './change.js';
import type { Invalidator } from './invalidator.js';
import { BEAT_MS, Membership } from './membership.js';
import { decodeReplicaMessage, encodeReplicaMessage, shortened } from './replica-messages.js';
import type {
  AnnouncedLease,
  GuardNote,
  Note,
  ReplicaMessage,
  SeenPointer,
} from './replica-messages.js';
import { SharedRuns } from './shared-runs.js';
import type { SharedStream, StreamEntry } from './valkey-stream.js';

const ENTRIES_PER_READ = 500;
/** How many times a lease is announced again within one `cache.write-quarantine`. */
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

/** The guard's side of the stream: `write/guard/peers.ts`. */
export interface GuardNotes {
  /** `ageMs` is set for a note from before this replica joined. */
  onNote(replica: string, note: GuardNote, ageMs: number | undefined): void;
  onGoodbye(replica: string): void;
}

export interface ReplicasParts {
  readonly stream: SharedStream;
  readonly invalidator: Invalidator;
  readonly clock: Clock;
  readonly log: Logger;
  readonly name: string;
  readonly quarantineMs: number;
  readonly graceMs: number;
}

/**
 * Shares leases and flushes with the other replicas through one ordered stream. A replica appends
 * a message before it answers its client, and a read first catches up with the stream. So a read on
 * any replica sees every write that was answered before it. `membership.ts` keeps that true when a
 * replica cannot append.
 */
export class Replicas {
  /** Why the stream is out of reach; undefined while it is not. */
  failure: string | undefined;
  gaps = 0;
  onPointers: ((seen: readonly SeenPointer[]) => void) | undefined;
  readonly members: Membership;
  readonly #id = randomUUID();
  readonly #parts: ReplicasParts;
  readonly #holdMs: number;
  readonly #startedAt: number;
  readonly #runs = new SharedRuns(() => this.#sync());
  #leases: SharedLeases | undefined;
  #guard: GuardNotes | undefined;
  /** While `joining`, the replica already announces its writes, but may not use its cache yet. */
  #state: 'out' | 'joining' | 'joined' = 'out';
  /** The others have been told that this replica exists. */
  #known = false;
  /**
   * When the last promise given on a lost connection runs out. Until then others may be serving hits
   * on it, so writes wait.
   */
  #boundUntil = -Infinity;
  #cursor = '';
  #watching = false;
  #lastWarning = '';
  #timers: Cancel[] = [];
  #stopped = false;

  constructor(parts: ReplicasParts) {
    this.#parts = parts;
    this.#holdMs = parts.quarantineMs + parts.quarantineMs / RENEWALS;
    this.#startedAt = parts.clock.now();
    this.members = new Membership({ id: this.#id, name: parts.name }, parts.clock, parts.graceMs);
  }

  get joined(): boolean {
    return this.#state === 'joined';
  }

  /** Whether the cache may be used, just after `catchUp`. */
  get inStep(): boolean {
    return this.joined && this.members.complete;
  }

  /**
   * Why writes must be turned away, if they must. The others stop serving hits only for a replica that
   * they know of, so a new one takes no writes until it has joined or the grace has passed.
   */
  get whyNoWrites(): string | undefined {
    const { clock, graceMs } = this.#parts;
    if (this.#known || clock.now() - this.#startedAt >= graceMs) return undefined;
    return `this replica has not yet joined the others (${this.failure ?? 'it is connecting'})`;
  }

  /** Resolves after the first attempt to join. */
  async start(leases: SharedLeases, guard?: GuardNotes): Promise<void> {
    const { clock } = this.#parts;
    this.#leases = leases;
    this.#guard = guard;
    this.#timers = [
      every(clock, BEAT_MS, () => void this.#runs.next()),
      every(clock, this.#holdMs / (RENEWALS + 1), () => this.#renewLeases()),
    ];
    await this.#runs.next();
  }

  /** Call it once no more writes can be sent. The others then go on without this replica at once. */
  async sayGoodbye(): Promise<void> {
    await this.#runs.next();
    this.#stopped = true;
    await this.sendNote({ kind: 'goodbye' });
  }

  stop(): void {
    this.#stopped = true;
    for (const cancel of this.#timers) cancel();
    this.#parts.stream.close();
  }

  /** Applies every message that was appended before this call. False if the stream is out of reach. */
  catchUp(): Promise<boolean> {
    return this.joined ? this.#runs.next() : Promise.resolve(false);
  }

  /** Resolves once no other replica can serve the lease's scope, whether or not it was told. */
  async announceLease(lease: AnnouncedLease): Promise<void> {
    if (lease.changes.length === 0) return;
    const holdMs = lease.leftMs ?? this.#holdMs;
    await this.#announce({ type: 'begin', replica: this.#id, holdMs, ...brief(lease) });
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

  /** Resolves once no other replica can serve another pointer for these tables. */
  async announcePointers(seen: SeenPointer[]): Promise<void> {
    const note: Note = { kind: 'pointers', seen };
    await this.#announce({ type: 'flush', replica: this.#id, changes: [], note });
  }

  sendNote(note: Note): Promise<boolean> {
    return this.#append({ type: 'flush', replica: this.#id, changes: [], note });
  }

  /**
   * Runs a command on the stream. Resolves with undefined if the stream is out of reach or the command
   * fails. After a failure, this replica has to join again.
   */
  async useStream<Value>(
    use: (stream: SharedStream) => Promise<Value>,
  ): Promise<Value | undefined> {
    if (this.#state === 'out') return undefined;
    try {
      return await use(this.#parts.stream);
    } catch (error) {
      this.#dropOut(error);
      return undefined;
    }
  }

  async #announce(message: ReplicaMessage): Promise<boolean> {
    const { clock } = this.#parts;
    const told = await this.#append(message);
    // Even a message that was appended may be on a server that the others no longer use.
    const waitMs = this.#boundUntil - clock.now();
    if (waitMs > 0) await new Promise<void>((waited) => clock.after(waitMs, waited));
    return told;
  }

  async #append(message: ReplicaMessage): Promise<boolean> {
    return !!(await this.useStream((stream) => stream.append(encodeReplicaMessage(message))));
  }

  #renewLeases(): void {
    for (const lease of this.#leases?.own() ?? [])
      if (lease.kind !== 'lock') void this.announceLease(lease);
  }

  async #sync(): Promise<boolean> {
    if (this.#stopped) return false;
    try {
      if (this.joined && !(await this.#readOn())) {
        this.gaps++;
        this.#parts.log.warn('Missed messages from other replicas; all replicas flush everything');
        this.#leave();
      }
      if (!this.joined) await this.#join();
      if (this.joined) this.#updateMembers();
    } catch (error) {
      this.#dropOut(error);
    }
    return this.joined;
  }

  #updateMembers(): void {
    const { log, invalidator, name } = this.#parts;
    for (const { name: replica, replaced } of this.members.forgetLost()) {
      // The lost replica may have written without announcing it.
      void invalidator.apply([EVERYTHING], 'reset');
      if (replaced) log.info({ replica }, 'A replica has restarted; flushed everything');
      else
        log.error(
          { replica },
          'Gave up a replica after cluster.grace. If it still runs, stop it: its writes go unseen',
        );
    }
    const beat = this.#stopped ? undefined : this.members.takeBeat();
    if (!beat) return;
    void this.sendNote(beat);
    if (!this.#watching) void this.#watch();

    const missing = this.members.missing.map((member) => member.name);
    let warning =
      missing.length > 0
        ? `No hits until these replicas are heard again: ${missing.join(', ')}`
        : '';
    if (this.members.hasNamesake)
      warning = `Another replica is also called ${name}: set cluster.replica-name`;
    if (warning && warning !== this.#lastWarning) log.warn(warning);
    this.#lastWarning = warning;
  }

  /**
   * Reads each message as soon as it is appended, because other replicas wait for this one's answers.
   */
  async #watch(): Promise<void> {
    this.#watching = true;
    try {
      while (this.joined && !this.#stopped) {
        if (await this.#parts.stream.waitPast(this.#cursor)) await this.#runs.next();
      }
    } catch {
      // The timer goes on reading, and finds out whether Valkey is lost.
    }
    this.#watching = false;
  }

  /** False if the last entry read is gone: the stream was trimmed past it, or lost. */
  async #readOn(): Promise<boolean> {
    for (;;) {
      const entries = await this.#parts.stream.readFrom(this.#cursor, ENTRIES_PER_READ);
      if (entries[0]?.[0] !== this.#cursor) return false;
      for (const [id, text] of entries.slice(1)) {
        await this.#parts.invalidator.apply(this.#receive(text), 'replica');
        this.#cursor = id;
      }
      if (entries.length < ENTRIES_PER_READ) return true;
    }
  }

  /** Tells the others of this replica, and learns of them and their leases from the stream's past. */
  async #join(): Promise<void> {
    const { stream, invalidator, name, log } = this.#parts;
    await stream.connect();
    // Once the state is `joining`, writes wait for Valkey. So a read first proves that it answers.
    await stream.readFrom(undefined, 1);
    this.#state = 'joining';
    this.members.reconnect();
    const [replica, holdMs, open] = [this.#id, this.#holdMs, this.#leases?.own().map(brief) ?? []];
    const fresh = this.whyNoWrites !== undefined;
    const own = await stream.append(
      encodeReplicaMessage({ type: 'join', replica, holdMs, open, name, fresh }),
    );
    this.#known = true;
    for await (const [id, text] of this.#entriesBefore(own))
      this.#receive(text, {
        ageMs: Math.max(parseInt(own) - parseInt(id), 0),
        unread: isLater(id, this.#cursor),
      });
    this.#cursor = own;
    await invalidator.apply([EVERYTHING], 'reset');
    // An announcement that failed meanwhile calls for another join.
    if (!(await this.#readOn()) || (this.#state as string) !== 'joining') return this.#leave();
    this.#state = 'joined';
    this.failure = undefined;
    log.info({ replica: name }, 'Joined the other replicas through Valkey');
  }

  async *#entriesBefore(end: string): AsyncGenerator<StreamEntry> {
    let from: string | undefined;
    for (let full = true; full;) {
      const entries = await this.#parts.stream.readFrom(from, ENTRIES_PER_READ);
      full = entries.length === ENTRIES_PER_READ;
      for (const entry of entries) {
        if (entry[0] === end) return;
        if (entry[0] !== from) yield entry;
      }
      from = entries.at(-1)?.[0];
    }
  }

  /** Keeps leases and members in step, and returns what else the message makes out of date. */
  #receive(text: string, past?: { ageMs: number; unread: boolean }): readonly Change[] {
    const message = decodeReplicaMessage(text);
    if (!message) return [EVERYTHING];
    const { replica } = message;
    const ageMs = past?.ageMs ?? 0;
    if (replica === this.#id) return [];
    switch (message.type) {
      case 'flush': {
        const { note } = message;
        if (note?.kind === 'beat') {
          this.members.noteBeat(replica, note, ageMs);
        } else if (note?.kind === 'goodbye') {
          this.members.noteGoodbye(replica);
          this.#guard?.onGoodbye(replica);
        } else if (note?.kind === 'pointers') {
          if (!past) this.onPointers?.(note.seen);
        } else if (note && (!past || past.unread)) {
          this.#guard?.onNote(replica, note, past?.ageMs);
        }
        return message.changes;
      }
      case 'begin':
        this.#leases?.adopt(replica, message, message.holdMs - ageMs);
        return [];
      case 'end':
        return this.#leases?.release(message.write) ? [] : message.changes;
      case 'join':
        if (message.name !== undefined) this.members.noteAlive(replica, message.name, ageMs);
        this.#leases?.releaseAllOf(replica);
        for (const lease of message.open)
          this.#leases?.adopt(replica, lease, (lease.leftMs ?? message.holdMs) - ageMs);
        // The stream may no longer hold the beginning of a long write.
        if (!past) this.#renewLeases();
        return message.fresh === true ? [] : [EVERYTHING];
    }
  }

  #leave(): void {
    this.#state = 'out';
    this.#boundUntil = this.members.promisedUntil;
  }

  #dropOut(error: unknown): void {
    this.#leave();
    if (this.failure === undefined && !this.#stopped) {
      const effect = this.#known
        ? 'This replica relays every call and caches nothing until it is back'
        : 'This replica relays reads, and takes no writes until it has joined or cluster.grace has passed';
      this.#parts.log.error({ cause: causeOf(error) }, `Lost Valkey. ${effect}`);
    }
    this.failure = causeOf(error);
  }
}

function brief(lease: AnnouncedLease): AnnouncedLease {
  return { ...lease, changes: shortened(lease.changes) };
}

function isLater(id: string, than: string): boolean {
  const [[ms, count], [thanMs, thanCount]] = [id, than].map((each) => each.split('-').map(Number));
  return than === '' || ms > thanMs || (ms === thanMs && count > thanCount);
}
