import type { Identity } from '../identity/identity.js';
import { every } from '../runtime/clock.js';
import type { Cancel, Clock } from '../runtime/clock.js';
import { CallQueue } from './call-queue.js';
import type { Caller } from './call-queue.js';
import type { Connection } from './connection.js';
import { UpstreamError } from './errors.js';
import type { Server, Servers } from './servers.js';

export interface PoolOptions {
  readonly clock: Clock;
  readonly maxConnections: number;
  readonly maxQueued: number;
  readonly queueTimeout: number;
  readonly idleTimeout: number;
}

export interface ConnectionNeed extends Caller {
  readonly identity: Identity;
  /** The call may change something, so its connection must never have answered an exception. */
  readonly writes: boolean;
  /** A connection that has been idle this long is not to be trusted with the call. */
  readonly maxIdle: number;
  /** For a read: whether any client still waits for it. If none does, it leaves the queue. */
  readonly isAwaited?: () => boolean;
}

interface Waiter extends ConnectionNeed {
  readonly grant: (connection: Connection | Promise<Connection>) => void;
  readonly refuse: (error: UpstreamError) => void;
}

/** Clients often leave by the thousand, and each sweep looks at every waiting call. */
const SWEEP_DELAY_MS = 100;

interface Idle {
  readonly poolKey: string;
  readonly since: number;
}

/**
 * Keeps metastore connections for reuse, under one cap for all users. A connection can name its user
 * only once, so it serves one identity for life. At the cap, an idle connection of another identity
 * is closed to make room, and if none is idle the call waits in the `CallQueue`.
 *
 * A write is awaited for as long as its socket lives, so writes could fill the pool on a server that
 * hangs. The cap therefore holds for each server, and one that is down takes no room from those that
 * are up.
 */
export class Pool {
  /** Calls that had to queue, and for how many milliseconds in all. */
  readonly waits = { count: 0, ms: 0 };
  readonly #servers: Servers;
  readonly #options: PoolOptions;
  readonly #open = new Set<Connection>();
  #opening = 0;
  /** Oldest first. */
  readonly #idle = new Map<Connection, Idle>();
  readonly #idleByKey = new Map<string, Connection[]>();
  readonly #lent = new Map<Connection, Caller>();
  readonly #queue: CallQueue<Waiter>;
  #sweepIsDue = false;
  readonly #stopTidying: Cancel;
  #closed = false;

  constructor(servers: Servers, options: PoolOptions) {
    this.#servers = servers;
    this.#options = options;
    this.#queue = new CallQueue(options.maxConnections);
    servers.pool = this;
    this.#stopTidying = every(options.clock, options.idleTimeout / 2, () => this.#closeUnused());
  }

  get idle(): number {
    return this.#idle.size;
  }

  get busy(): number {
    return this.#open.size + this.#opening - this.#idle.size;
  }

  get queued(): number {
    return this.#queue.size;
  }

  acquire(need: ConnectionNeed): Connection | Promise<Connection> {
    const queue = this.#queue;
    if (queue.mayTake(need, this.#free())) return this.#take(need);
    const { clock, maxQueued, maxConnections, queueTimeout } = this.#options;
    const allBusy = `this call's share of the ${maxConnections} metastore connections is busy`;
    if (queue.sizeOf(need.priority) >= maxQueued) {
      const full = new UpstreamError(
        'queue_full',
        `${allBusy}, and ${maxQueued} calls are waiting`,
      );
      const displaced = queue.displacedBy(need);
      if (!displaced) throw full;
      displaced.refuse(full);
    }
    const since = clock.now();
    this.waits.count++;
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        cancel();
        queue.delete(waiter);
        this.waits.ms += clock.now() - since;
      };
      const waiter: Waiter = {
        ...need,
        grant: (connection) => (leave(), resolve(connection)),
        refuse: (error) => (leave(), reject(error)),
      };
      const cancel = clock.after(queueTimeout, () => {
        waiter.refuse(new UpstreamError('queue_timeout', `${allBusy} after ${queueTimeout} ms`));
      });
      queue.add(waiter);
    });
  }

  release(connection: Connection): void {
    const caller = this.#takeBack(connection);
    if (!caller || connection.closed) return;
    const { poolKey } = caller.identity;
    this.#idle.set(connection, { poolKey, since: this.#options.clock.now() });
    const own = this.#idleByKey.get(poolKey);
    if (own) own.push(connection);
    else this.#idleByKey.set(poolKey, [connection]);
    this.serveWaiters();
  }

  /**
   * Lends a probe the server's newest idle connection, which is the least likely to have died
   * unnoticed. The probe must `release` it.
   */
  borrowIdle(server: Server): Connection | undefined {
    const found = [...this.#idle].findLast(([each]) => this.#servers.of(each) === server);
    if (!found) return undefined;
    const [connection, { poolKey }] = found;
    const caller: Caller = { identity: { user: undefined, poolKey }, priority: 'refresh' };
    this.#queue.countHeld(caller, 1);
    return this.#lend(connection, caller);
  }

  /** A client has gone. Soon after, the reads that only such clients awaited leave the queue. */
  noteClientGone(): void {
    if (this.#sweepIsDue || this.#queue.sizeOf('read') === 0) return;
    this.#sweepIsDue = true;
    this.#options.clock.after(SWEEP_DELAY_MS, () => {
      this.#sweepIsDue = false;
      for (const waiter of this.#queue.all()) dropIfUnawaited(waiter);
    });
  }

  serveWaiters(): void {
    for (let waiter; (waiter = this.#queue.next(this.#free()));) {
      if (!dropIfUnawaited(waiter)) waiter.grant(this.#take(waiter));
    }
  }

  close(): void {
    this.#closed = true;
    this.#stopTidying();
    for (const connection of this.#open) connection.close();
  }

  #free(): number {
    const { all, anyUp } = this.#servers;
    let mostLent = 0;
    for (const { failure, lent } of all)
      if (!failure || !anyUp) mostLent = Math.max(mostLent, lent);
    return this.#options.maxConnections - this.#opening - mostLent;
  }

  #take(need: ConnectionNeed): Connection | Promise<Connection> {
    const { identity, writes, maxIdle } = need;
    const now = this.#options.clock.now();
    this.#queue.countHeld(need, 1);
    const own = this.#idleByKey.get(identity.poolKey) ?? [];
    const newest = own.findLast(
      (connection) =>
        !this.#servers.of(connection).failure && (!writes || !connection.answeredException),
    );
    if (newest && now - (this.#idle.get(newest)?.since ?? now) < maxIdle)
      return this.#lend(newest, need);
    this.#opening++;
    if (this.#idle.size > this.#free()) {
      const [oldest] = this.#idle.keys();
      this.#forget(oldest);
      oldest.close();
    }
    return this.#connect(need);
  }

  #lend(connection: Connection, caller: Caller): Connection {
    this.#leaveIdle(connection);
    this.#lent.set(connection, caller);
    this.#servers.of(connection).lent++;
    return connection;
  }

  #takeBack(connection: Connection): Caller | undefined {
    const caller = this.#lent.get(connection);
    if (!caller) return undefined;
    this.#lent.delete(connection);
    this.#servers.of(connection).lent--;
    this.#queue.countHeld(caller, -1);
    return caller;
  }

  async #connect(need: ConnectionNeed): Promise<Connection> {
    try {
      const connection = await this.#servers.connect(need.identity);
      if (this.#closed) connection.close();
      if (!connection.closed) this.#open.add(connection);
      connection.onClose = () => {
        this.#forget(connection);
        this.serveWaiters();
      };
      return this.#lend(connection, need);
    } catch (error) {
      this.#queue.countHeld(need, -1);
      throw error;
    } finally {
      this.#opening--;
      this.serveWaiters();
    }
  }

  #forget(connection: Connection): void {
    connection.onClose = undefined;
    this.#open.delete(connection);
    this.#takeBack(connection);
    this.#leaveIdle(connection);
  }

  #leaveIdle(connection: Connection): void {
    const idle = this.#idle.get(connection);
    if (!idle) return;
    this.#idle.delete(connection);
    const own = this.#idleByKey.get(idle.poolKey) ?? [];
    own.splice(own.lastIndexOf(connection), 1);
    if (own.length === 0) this.#idleByKey.delete(idle.poolKey);
  }

  /** Each open connection holds one of the metastore's threads. */
  #closeUnused(): void {
    const { clock, idleTimeout } = this.#options;
    for (const [connection, { since }] of this.#idle) {
      if (clock.now() - since >= idleTimeout) connection.close();
    }
  }
}

function dropIfUnawaited(waiter: Waiter): boolean {
  if (waiter.isAwaited?.() !== false) return false;
  waiter.refuse(new UpstreamError('abandoned', 'its client closed while it waited in the queue'));
  return true;
}
