import type { Logger } from 'pino';
import type { Identity } from '../identity/identity.js';
import type { Address } from '../runtime/address.js';
import { counters } from '../runtime/counters.js';
import type { Call, Reply } from '../wire/protocol.js';
import type { Priority } from './call-queue.js';
import type { Connection, ConnectionOptions } from './connection.js';
import { UPSTREAM_FAULTS, UpstreamError } from './errors.js';
import type { UpstreamFault } from './errors.js';
import { Logins } from './kerberos/logins.js';
import type { KerberosLogin } from './kerberos/logins.js';
import type { LargeReplyRule } from './large-reply.js';
import { isUnknownMethod } from './own-calls.js';
import { Pool } from './pool.js';
import type { PoolOptions } from './pool.js';
import { fromRequestForm, REMOVED_METHODS, toRequestForm } from './removed-methods.js';
import { Servers } from './servers.js';
import type { Server } from './servers.js';

export interface UpstreamOptions extends ConnectionOptions, PoolOptions {
  readonly addresses: readonly Address[];
  readonly readTimeout: number;
  readonly translateRemovedMethods: boolean;
  readonly login: KerberosLogin | undefined;
}

/**
 * `read`, `refresh` and `poll` may be sent again. `once` and `write` are sent at most once, and
 * a `write` is awaited for as long as its socket lives.
 */
export const CALL_KINDS = ['read', 'refresh', 'poll', 'once', 'write'] as const;
export type CallKind = (typeof CALL_KINDS)[number];

export interface SendOptions {
  /** By default, that of its kind. */
  readonly priority?: Priority;
  readonly largeReply?: LargeReplyRule;
  /** For a read: whether any client still waits for it. */
  readonly isAwaited?: () => boolean;
}

const PRIORITY_OF: Record<CallKind, Priority> = {
  read: 'read',
  refresh: 'refresh',
  poll: 'read',
  once: 'write',
  write: 'write',
};

/** A connection with one owner, never shared or replaced. */
export interface DedicatedConnection {
  readonly closed: boolean;
  send(call: Call, kind: CallKind, options?: SendOptions): Promise<Reply>;
  close(): void;
}

/**
 * A firewall may have dropped an idle connection without a word. A read would just be sent again,
 * but a write cannot be, so it takes no connection that has been idle for longer than this.
 */
const TRUSTED_IDLE_MS = 5000;

export function isRepeatable(kind: CallKind): boolean {
  return kind !== 'once' && kind !== 'write';
}

/** Sends calls to the metastores: takes a connection, and tries again where that is safe. */
export class Upstream {
  /** With Kerberos only. */
  readonly logins: Logins | undefined;
  readonly servers: Servers;
  readonly pool: Pool;
  readonly calls = counters(CALL_KINDS);
  readonly faults: Record<UpstreamFault, number> = counters(UPSTREAM_FAULTS);
  readonly #options: UpstreamOptions;

  constructor(options: UpstreamOptions, log: Logger) {
    this.#options = options;
    this.logins = options.login && new Logins(options.login, options);
    this.servers = new Servers(options.addresses, options, log, this.logins);
    this.pool = new Pool(this.servers, options);
  }

  /** Rejects with an `UpstreamError` if there is no answer. */
  async send(
    call: Call,
    identity: Identity,
    kind: CallKind,
    options: SendOptions = {},
  ): Promise<Reply> {
    const { priority = PRIORITY_OF[kind], isAwaited, largeReply } = options;
    const writes = !isRepeatable(kind);
    let maxIdle = writes ? TRUSTED_IDLE_MS : Infinity;
    for (let attemptsLeft = this.servers.all.length; ; attemptsLeft--) {
      let connection: Connection | undefined;
      let reply: Reply | undefined;
      try {
        connection = await this.pool.acquire({ identity, priority, writes, maxIdle, isAwaited });
        return (reply = await this.#exchange(connection, call, kind, largeReply));
      } catch (error) {
        this.#count(error);
        if (!connection || !this.#mayRetry(error, kind)) throw error;
        if (attemptsLeft === 0) throw await this.#explain(error, connection, kind);
        // The other idle connections are likely to be dead too, so the retry opens a new one.
        maxIdle = 0;
      } finally {
        const release = (): void => connection && this.pool.release(connection);
        if (reply?.rest) reply.rest.once('close', release);
        else release();
      }
    }
  }

  /**
   * Opens a connection for the proxy's own calls, which a busy pool must not hold up. Without
   * `server`, any metastore will do.
   */
  async connectOutsidePool(identity: Identity, server?: Server): Promise<DedicatedConnection> {
    const connection = await (server
      ? this.servers.connectTo(server, identity)
      : this.servers.connect(identity));
    return this.#dedicatedOver(connection);
  }

  async probeAll(): Promise<void> {
    await Promise.all(this.servers.all.map((server) => this.servers.probe(server)));
  }

  close(): void {
    this.servers.close();
    this.pool.close();
  }

  #dedicatedOver(connection: Connection): DedicatedConnection {
    return {
      get closed(): boolean {
        return connection.closed;
      },
      send: (call, kind, options) =>
        this.#exchange(connection, call, kind, options?.largeReply).catch((error: unknown) => {
          this.#count(error);
          throw error;
        }),
      close: () => connection.close(),
    };
  }

  #count(error: unknown): void {
    if (error instanceof UpstreamError) this.faults[error.code]++;
  }

  /** A server hangs up on a malformed read, and also as it dies. A probe tells which. */
  async #explain(error: unknown, connection: Connection, kind: CallKind): Promise<unknown> {
    if (!isRepeatable(kind) || !(error instanceof UpstreamError) || error.code !== 'lost')
      return error;
    await this.servers.probe(this.servers.of(connection));
    return this.servers.anyUp ? error : new UpstreamError('unreachable', error.message, true);
  }

  #mayRetry(error: unknown, kind: CallKind): boolean {
    if (!(error instanceof UpstreamError)) return false;
    if (!error.possiblySent) return true;
    if (!isRepeatable(kind)) return false;
    if (error.code === 'timeout') return this.servers.anyUp;
    return error.code === 'lost' || error.code === 'unreachable';
  }

  async #exchange(
    connection: Connection,
    call: Call,
    kind: CallKind,
    rule: LargeReplyRule | undefined,
  ): Promise<Reply> {
    const server = this.servers.of(connection);
    const timeouts = {
      timeout: kind === 'write' ? Infinity : this.#options.readTimeout,
      onSlow: () => void this.servers.probe(server),
    };
    const ask = (asked: Call): Promise<Reply> => {
      this.calls[kind]++;
      // A translated reply is rewritten, so it must be whole.
      const mustBeWhole = asked !== call && rule?.otherwise === 'stream';
      const largeReply: LargeReplyRule | undefined = mustBeWhole
        ? { ...rule, otherwise: 'wait' }
        : rule;
      return connection.exchange(asked, { ...timeouts, largeReply });
    };
    if (isRepeatable(kind)) server.reading.add(connection);
    try {
      let reply = server.lacks.has(call.name) ? undefined : await ask(call);
      if (!reply || (this.#canTranslate(call) && isUnknownMethod(reply))) {
        const translated = await ask(toRequestForm(call));
        if (!isUnknownMethod(translated)) server.lacks.add(call.name);
        else server.lacks.delete(call.name);
        reply = isUnknownMethod(translated)
          ? (reply ?? (await ask(call)))
          : fromRequestForm(translated);
      }
      this.servers.markUp(server);
      return reply;
    } catch (error) {
      if (error instanceof UpstreamError && error.code === 'timeout' && !server.failure) {
        // One slow call does not prove that the server hangs. Marking it `lost` and not `timeout` puts
        // it last in line, but `Servers.connect` still tries it.
        this.servers.markDown(server, new UpstreamError('lost', error.message));
      }
      throw error;
    } finally {
      server.reading.delete(connection);
    }
  }

  #canTranslate({ name }: Call): boolean {
    return this.#options.translateRemovedMethods && REMOVED_METHODS.has(name);
  }
}
