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

export interface Need {
  readonly user: string | undefined;
  readonly background: boolean;
  /** The call may change something, so its connection must never have answered an exception. */
  readonly writes: boolean;
  /** A connection that has been idle this long is not to be trusted with the call. */
  readonly maxIdle: number;
}

interface Waiter {
  readonly need: Need;
  readonly grant: (connection: Connection | Promise<Connection>) => void;
}

interface Idle {
  readonly user: string | undefined;
  readonly since: number;
}

/** Connections by user, under one cap. A connection can name its user only once. */
export class Pool {
  /** Calls that had to queue, and for how many milliseconds in all. */
  readonly waits = { count: 0, ms: 0 };
  readonly #servers: Servers;
  readonly #options: PoolOptions;
  readonly #open = new Set<Connection>();
  #opening = 0;
  /** Oldest first. */
  readonly #idle = new Map<Connection, Idle>();
  readonly #idleByUser = new Map<string | undefined, Connection[]>();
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

  acquire(need: Need): Connection | Promise<Connection> {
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

  release(connection: Connection, user: string | undefined): void {
    if (connection.exceptions === 'unclean') connection.close();
    if (connection.closed) return;
    this.#idle.set(connection, { user, since: this.#options.clock.now() });
    const own = this.#idleByUser.get(user);
    if (own) own.push(connection);
    else this.#idleByUser.set(user, [connection]);
    this.#serveWaiters();
  }

  close(): void {
    this.#closed = true;
    this.#stopTidying();
    for (const connection of this.#open) connection.close();
  }

  /** A refresh leaves the last connection to foreground calls. */
  #hasRoomFor({ background }: Need): boolean {
    const { maxConnections } = this.#options;
    return this.busy < (background ? Math.max(maxConnections - 1, 1) : maxConnections);
  }

  #take({ user, writes, maxIdle }: Need): Connection | Promise<Connection> {
    const now = this.#options.clock.now();
    const own = this.#idleByUser.get(user) ?? [];
    const newest = own.findLast(
      (connection) =>
        !this.#servers.of(connection).failure && (!writes || connection.exceptions === 'none'),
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
    return this.#connect(user);
  }

  async #connect(user: string | undefined): Promise<Connection> {
    try {
      const connection = await this.#servers.connect(user);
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
    const own = this.#idleByUser.get(idle.user) ?? [];
    own.splice(own.lastIndexOf(connection), 1);
    if (own.length === 0) this.#idleByUser.delete(idle.user);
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
