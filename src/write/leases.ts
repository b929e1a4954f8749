import { randomUUID } from 'node:crypto';
import type { Change } from '../changes/change.js';
import type { Hold, Invalidator, Source } from '../changes/invalidator.js';
import type { LeaseKind } from '../changes/lease-kinds.js';
import type { AnnouncedLease } from '../changes/replica-messages.js';
import type { Replicas, SharedLeases } from '../changes/replicas.js';
import type { LockIds } from '../hive/locks.js';
import { trueWithin } from '../runtime/clock.js';
import type { Cancel, Clock } from '../runtime/clock.js';

export interface Lease {
  readonly id: string;
  readonly changes: readonly Change[];
  readonly since: number;
  kind: LeaseKind;
  lock: LockIds | undefined;
  /** The other replica that announced it last; undefined for one of this replica. */
  replica: string | undefined;
  /** Undefined while this replica awaits the write's reply. */
  expiresAt: number | undefined;
}

interface Held {
  readonly lease: Lease;
  readonly hold: Hold;
  cancelExpiry: Cancel | undefined;
  onEnd?: (() => void)[];
}

/**
 * A lease keeps a scope out of the cache, on every replica: it is emptied, and nothing is stored in
 * it until the lease ends or expires. Every write has one while it is under way. If its outcome is
 * unknown, the lease goes on as a quarantine, because the metastore may still commit the write. A
 * table's lock has one too: see `locks.ts`.
 */
export class Leases implements SharedLeases {
  readonly #invalidator: Invalidator;
  readonly #replicas: Replicas | undefined;
  readonly #clock: Clock;
  readonly #held = new Map<string, Held>();
  readonly #idPrefix = randomUUID().slice(0, 8);
  #serial = 0;

  constructor(invalidator: Invalidator, replicas: Replicas | undefined, clock: Clock) {
    this.#invalidator = invalidator;
    this.#replicas = replicas;
    this.#clock = clock;
  }

  /** Lists the leases of all replicas, oldest first. */
  all(): Lease[] {
    return [...this.#held.values()].map(({ lease }) => lease);
  }

  /** Learns of the leases and write ids that other replicas have announced so far. */
  async catchUp(): Promise<void> {
    await this.#replicas?.catchUp();
  }

  /** Resolves once every replica will know of the lease. */
  async begin(changes: readonly Change[]): Promise<Lease> {
    // A commit names no tables, and another replica may have relayed its write ids.
    if (changes.some(({ kind }) => kind === 'commit')) await this.catchUp();
    const { lease } = this.#hold(`${this.#idPrefix}-${++this.#serial}`, changes, 'write');
    await this.#replicas?.announceLease(this.#announced(lease));
    return lease;
  }

  /** Empties the lease's scope again, sets its kind, and makes it expire `ms` from now. */
  async extend(lease: Lease, kind: LeaseKind, ms: number, lock?: LockIds): Promise<void> {
    // An operator may have ended it while its call was under way.
    const held = this.#held.get(lease.id) ?? this.#hold(lease.id, lease.changes, 'write');
    held.hold.dropAgain();
    Object.assign(held.lease, { kind, lock, replica: undefined });
    this.#expireIn(held, ms);
    await this.#replicas?.announceLease(this.#announced(held.lease));
  }

  /** Resolves with whether every replica will know that it has ended. */
  async end(lease: Lease): Promise<boolean> {
    // If an operator ended it early, its scope may have been filled again since.
    if (!this.release(lease.id)) await this.#invalidator.apply(lease.changes, 'write');
    return (await this.#replicas?.announceEnd(this.#announced(lease))) ?? true;
  }

  /** The leases of earlier writes that may yet change the table of this one. */
  earlierWrites({ id, changes: [own] }: Lease): Lease[] {
    const earlier: Lease[] = [];
    for (const { lease } of this.#held.values()) {
      if (lease.id === id) break;
      if (lease.kind !== 'lock' && lease.changes.some((change) => isSameTable(change, own)))
        earlier.push(lease);
    }
    return earlier;
  }

  /** Resolves with whether they have all ended within that time. */
  endWithin(leases: readonly Lease[], ms: number): Promise<boolean> {
    const ends = leases.map(({ id }) => {
      const held = this.#held.get(id);
      return new Promise<void>((ended) => (held ? (held.onEnd ??= []).push(ended) : ended()));
    });
    return trueWithin(
      this.#clock,
      ms,
      Promise.all(ends).then(() => true),
    );
  }

  own(): AnnouncedLease[] {
    return this.all().flatMap((lease) =>
      lease.replica === undefined ? [this.#announced(lease)] : [],
    );
  }

  adopt(
    replica: string,
    { write: id, changes, kind = 'write', lock }: AnnouncedLease,
    ms: number,
  ): void {
    if (ms <= 0) return;
    const known = this.#held.get(id);
    known?.hold.dropAgain();
    const held = known ?? this.#hold(id, changes, 'replica');
    Object.assign(held.lease, { kind, lock, replica });
    this.#expireIn(held, ms);
  }

  release(id: string): boolean {
    const held = this.#held.get(id);
    held?.cancelExpiry?.();
    held?.hold.release();
    for (const notify of held?.onEnd ?? []) notify();
    return this.#held.delete(id);
  }

  releaseAllOf(replica: string): void {
    for (const lease of this.all()) if (lease.replica === replica) this.release(lease.id);
  }

  #announced({ id, changes, kind, lock, expiresAt = 0 }: Lease): AnnouncedLease {
    const leftMs = kind === 'lock' ? expiresAt - this.#clock.now() : undefined;
    return { write: id, changes, kind, lock, leftMs };
  }

  #hold(id: string, changes: readonly Change[], source: Source): Held {
    const since = this.#clock.now();
    const lease: Lease = {
      id,
      changes,
      since,
      kind: 'write',
      lock: undefined,
      replica: undefined,
      expiresAt: undefined,
    };
    const held = { lease, hold: this.#invalidator.hold(changes, source), cancelExpiry: undefined };
    this.#held.set(id, held);
    return held;
  }

  #expireIn(held: Held, ms: number): void {
    const { lease } = held;
    lease.expiresAt = this.#clock.now() + ms;
    held.cancelExpiry?.();
    held.cancelExpiry = this.#clock.after(ms, () => {
      // Each replica times a lock by itself, because another may just have renewed it.
      if (lease.replica === undefined && lease.kind !== 'lock') void this.end(lease);
      else this.release(lease.id);
    });
  }
}

function isSameTable(a: Change, b: Change | undefined): boolean {
  if (!b || !('table' in a) || !('table' in b)) return false;
  return a.catalog === b.catalog && a.database === b.database && a.table === b.table;
}
