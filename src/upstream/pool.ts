import type { Identity } from '../identity/identity.js';
import { every } from '../runtime/clock.js';
import type { Cancel, Clock } from '../runtime/clock.js';
import type { Connection } from './connection.js';
import { UpstreamError } from './errors.js';
import type { Servers } from './servers.js';

export interface PoolOptions {
  readonly clock: Clock;
  readonly maxConnections: number;
  readonly maxQueued: number;
  readonly queueTimeout: number;
  readonly idleTimeout: number;
}

export interface ConnectionNeed {
  readonly identity: Identity;
  readonly background: boolean;
  /** The call may change something, so its connection must never have answered an exception. */
  readonly writes: boolean;
  /** A connection that has been idle this long is not to be trusted with the call. */
  readonly maxIdle: number;
}

interface Waiter {
  readonly need: ConnectionNeed;
  readonly grant: (connection: Connection | Promise<Connection>) => void;
}

interface Idle {
  readonly poolKey: string;
  readonly since: number;
}

/**
 * Keeps metastore connections for reuse, under one cap for all users. A connection can name its user
 * only once, so it serves one identity for life. At the cap, an idle connection of another identity
 * is closed to make room, and if none is idle the call waits in a queue.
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
  readonly #foreground = new Set<Waiter>();
  readonly #background = new Set<Waiter>();
  readonly #stopTidying: Cancel;
  #closed = false;

  constructor(servers: Servers, options: PoolOptions) {
    this.#servers = servers;
    this.#options = options;
    this.#stopTidying = every(options.clock, options.idleTimeout / 2, () => this.#closeUnused());
  }

  get idle(): number {
    return this.#idle.size;
  }

  get busy(): number {
    return this.#open.size + this.#opening - this.#idle.size;
  }

  get queued(): number {
    return this.#foreground.size + this.#background.size;
  }

  acquire(need: ConnectionNeed): Connection | Promise<Connection> {
    if (this.#foreground.size === 0 && this.#hasRoomFor(need)) return this.#take(need);
    const { clock, maxQueued, maxConnections, queueTimeout } = this.#options;
    const allBusy = `all ${maxConnections} metastore connections are busy`;
    const queue = need.background ? this.#background : this.#foreground;
    if (queue.size >= maxQueued) {
      throw new UpstreamError('queue_full', `${allBusy}, and ${maxQueued} calls are waiting`);
    }
    const since = clock.now();
    this.waits.count++;
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        cancel();
        queue.delete(waiter);
        this.waits.ms += clock.now() - since;
      };
      const cancel = clock.after(queueTimeout, () => {
        leave();
        reject(new UpstreamError('queue_timeout', `${allBusy} after ${queueTimeout} ms`));
      });
      const waiter: Waiter = { need, grant: (connection) => (leave(), resolve(connection)) };
      queue.add(waiter);
    });
  }

  release(connection: Connection, { poolKey }: Identity): void {
    if (connection.closed) return;
    this.#idle.set(connection, { poolKey, since: this.#options.clock.now() });
    const own = this.#idleByKey.get(poolKey);
    if (own) own.push(connection);
    else this.#idleByKey.set(poolKey, [connection]);
    this.#serveWaiters();
  }

  close(): void {
    this.#closed = true;
    this.#stopTidying();
    for (const connection of this.#open) connection.close();
  }

  /** A refresh leaves the last connection to foreground calls. */
  #hasRoomFor({ background }: ConnectionNeed): boolean {
    const { maxConnections } = this.#options;
    return this.busy < (background ? Math.max(maxConnections - 1, 1) : maxConnections);
  }

  #take({ identity, writes, maxIdle }: ConnectionNeed): Connection | Promise<Connection> {
    const now = this.#options.clock.now();
    const own = this.#idleByKey.get(identity.poolKey) ?? [];
    const newest = own.findLast(
      (connection) =>
        !this.#servers.of(connection).failure && (!writes || !connection.answeredException),
    );
    if (newest && now - (this.#idle.get(newest)?.since ?? now) < maxIdle) {
      this.#leaveIdle(newest);
      return newest;
    }
    this.#opening++;
    if (this.#open.size + this.#opening > this.#options.maxConnections) {
      const [oldest] = this.#idle.keys();
      this.#forget(oldest);
      oldest.close();
    }
    return this.#connect(identity);
  }

  async #connect(identity: Identity): Promise<Connection> {
    try {
      const connection = await this.#servers.connect(identity);
      if (this.#closed) connection.close();
      if (!connection.closed) this.#open.add(connection);
      connection.onClose = () => {
        this.#forget(connection);
        this.#serveWaiters();
      };
      return connection;
    } finally {
      this.#opening--;
      this.#serveWaiters();
    }
  }

  #forget(connection: Connection): void {
    connection.onClose = undefined;
    this.#open.delete(connection);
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

  #serveWaiters(): void {
    for (const queue of [this.#foreground, this.#background]) {
      for (const { need, grant } of queue) {
        if (!this.#hasRoomFor(need)) return;
        grant(this.#take(need));
      }
    }
  }

  /** Each open connection holds one of the metastore's threads. */
  #closeUnused(): void {
    const { clock, idleTimeout } = this.#options;
    for (const [connection, { since }] of this.#idle) {
      if (clock.now() - since >= idleTimeout) connection.close();
    }
  }
}
