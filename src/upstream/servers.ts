import type { Logger } from 'pino';
import type { Identity } from '../identity/identity.js';
import { formatAddress } from '../runtime/address.js';
import type { Address } from '../runtime/address.js';
import type { Cancel } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import type { Call } from '../wire/protocol.js';
import { isSuccess } from '../wire/result.js';
import { Connection } from './connection.js';
import type { ConnectionOptions } from './connection.js';
import { LoginRefused, SettingRefused, UpstreamError } from './errors.js';
import type { Logins } from './kerberos/logins.js';
import { encodeCall, exceptionText } from './own-calls.js';

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 1000;

/** One metastore URI, and what is known of it. */
export class Server implements Address {
  readonly host: string;
  readonly port: number;
  /** Why it is down; undefined while it is up. */
  failure: UpstreamError | undefined;
  /** The methods that it has answered with UNKNOWN_METHOD and that can be translated. */
  readonly lacks = new Set<string>();
  /** Connections whose call can be given up and sent elsewhere. */
  readonly reading = new Set<Connection>();
  /** How often it has come back after being down. It may then have other settings. */
  recoveries = 0;
  /** How many calls it has answered. */
  answers = 0;
  answeredAt = -Infinity;
  /** How many of its pooled connections are in use. */
  lent = 0;
  probing: Promise<void> | undefined;
  cancelProbe: Cancel | undefined;
  backoff = FIRST_BACKOFF_MS;

  constructor({ host, port }: Address) {
    this.host = host;
    this.port = port;
  }
}

/** What probes need of the pool, which is built on top of the servers. */
export interface ProbedPool {
  borrowIdle(server: Server): Connection | undefined;
  release(connection: Connection): void;
  serveWaiters(): void;
}

/** Chooses the server for each new connection, and finds out by itself when one is back. */
export class Servers {
  readonly all: readonly Server[];
  pool: ProbedPool | undefined;
  /** Called when a server answers after being down. */
  onRecovery: (() => void) | undefined;
  /** When the last server that was up went down. Undefined if none has ever answered. */
  lostAt: number | undefined;
  readonly #options: ConnectionOptions;
  readonly #log: Logger;
  readonly #logins: Logins | undefined;
  readonly #probes = new Set<Connection>();
  #closed = false;

  constructor(
    addresses: readonly Address[],
    options: ConnectionOptions,
    log: Logger,
    logins?: Logins,
  ) {
    this.all = addresses.map((address) => new Server(address));
    this.#options = options;
    this.#log = log;
    this.#logins = logins;
  }

  get anyUp(): boolean {
    return this.all.some(({ failure }) => !failure);
  }

  of(connection: Connection): Server {
    return connection.address as Server;
  }

  connect(identity: Identity): Promise<Connection> {
    return this.onAny((server) => this.open(server, identity));
  }

  connectTo(server: Server, identity: Identity): Promise<Connection> {
    return this.#watch(server, this.open(server, identity));
  }

  /**
   * Makes the attempt on each server until one succeeds. Servers that are up come first, in the listed
   * order. One that refuses connections is still tried, which costs nothing. One that timed out is
   * left to the probes, so that calls fail fast.
   */
  async onAny<Value>(attempt: (server: Server) => Promise<Value>): Promise<Value> {
    const up = this.all.filter(({ failure }) => !failure);
    const refusing = this.all.filter(({ failure }) => failure && failure.code !== 'timeout');
    const refusals: UpstreamError[] = [];
    for (const server of [...up, ...refusing]) {
      if (this.#closed) break;
      try {
        return await this.#watch(server, attempt(server));
      } catch (error) {
        if (error instanceof SettingRefused) throw error;
        if (error instanceof UpstreamError && error.code === 'handshake') refusals.push(error);
      }
    }
    if (refusals.length > 0) {
      const text = refusals.map(({ message }) => message).join('; ');
      const isFinal = refusals.every((each) => each instanceof LoginRefused);
      throw isFinal ? new LoginRefused(text) : new UpstreamError('handshake', text);
    }
    const causes = this.all.map(({ failure }) => failure?.message ?? 'the proxy is stopping');
    throw new UpstreamError('unreachable', causes.join('; '));
  }

  /** As `connectTo`, but a failure does not count against the server. */
  async open(server: Server, identity: Identity): Promise<Connection> {
    const connection = await (this.#logins?.open(server, identity) ??
      Connection.open(server, this.#options));
    if (this.#logins) this.markUp(server);
    await this.#identify(connection, identity);
    return connection;
  }

  /** Finds out whether the server is alive. This tells slow from hung. */
  probe(server: Server): Promise<void> {
    return (server.probing ??= this.#examine(server).finally(() => (server.probing = undefined)));
  }

  markUp(server: Server): void {
    server.answers++;
    server.answeredAt = this.#options.clock.now();
    if (!server.failure) return;
    server.failure = undefined;
    server.recoveries++;
    server.backoff = FIRST_BACKOFF_MS;
    server.cancelProbe?.();
    server.cancelProbe = undefined;
    this.#log.info({ metastore: formatAddress(server) }, 'The metastore is reachable again');
    this.onRecovery?.();
    this.pool?.serveWaiters();
  }

  markDown(server: Server, error: unknown): void {
    if (this.#closed) return;
    if (!server.failure) {
      if (server.answers > 0) this.lostAt = this.#options.clock.now();
      const fields = { metastore: formatAddress(server), cause: causeOf(error) };
      this.#log.warn(fields, 'The metastore is unreachable; the proxy keeps trying');
    }
    server.failure =
      error instanceof UpstreamError ? error : new UpstreamError('unreachable', causeOf(error));
    server.cancelProbe ??= this.#options.clock.after(server.backoff, () => {
      server.cancelProbe = undefined;
      server.backoff = Math.min(server.backoff * 2, LONGEST_BACKOFF_MS);
      void this.probe(server);
    });
    this.pool?.serveWaiters();
  }

  close(): void {
    this.#closed = true;
    for (const server of this.all) server.cancelProbe?.();
    for (const connection of this.#probes) connection.close();
  }

  async #watch<Value>(server: Server, attempt: Promise<Value>): Promise<Value> {
    try {
      return await attempt;
    } catch (error) {
      // A server that turns one user away may well serve the others.
      if (!(error instanceof UpstreamError && error.code === 'handshake'))
        this.markDown(server, error);
      throw error;
    }
  }

  /** Makes the calls that the identity's clients made when they connected. */
  async #identify(connection: Connection, { user, settings }: Identity): Promise<void> {
    // The server ignores groups.
    const naming =
      user === undefined || this.#logins ? [] : [encodeCall((client) => client.set_ugi(user, []))];
    for (const call of [...naming, ...settings.values()]) await this.#introduce(connection, call);
  }

  async #introduce(connection: Connection, call: Call): Promise<void> {
    const server = this.of(connection);
    const refused = `${formatAddress(server)} refused ${call.name}`;
    const refusal = (cause: string): UpstreamError =>
      new UpstreamError('handshake', `${refused}: ${cause}`);
    let reply;
    try {
      reply = await connection.exchange(call, { timeout: this.#options.connectTimeout });
    } catch (error) {
      if (!(error instanceof UpstreamError) || error.code !== 'lost') throw error;
      // A server hangs up on a name that it will not take, and also when it dies. A probe tells which.
      await this.probe(server);
      throw server.failure ?? refusal('it closed the connection');
    }
    this.markUp(server);
    if (isSuccess(reply)) return;
    connection.close();
    if (call.name === 'set_ugi') throw refusal(exceptionText(reply));
    throw new SettingRefused(`${refused}: ${exceptionText(reply)}`, reply);
  }

  /**
   * A server that is out of threads ignores new connections just as a hung one does, but it still
   * serves those that it has. So an idle one is asked too, and any answer at all shows life.
   */
  async #examine(server: Server): Promise<void> {
    const { answers } = server;
    const idle = this.pool?.borrowIdle(server);
    const asked = [this.#askOnNewConnection(server)];
    if (idle) asked.push(this.#ask(idle).finally(() => this.pool?.release(idle)));
    try {
      await Promise.any(asked);
      return this.markUp(server);
    } catch (error) {
      if (server.answers !== answers) return;
      const [onNew, onIdle] = (error as AggregateError).errors as (UpstreamError | undefined)[];
      this.markDown(server, onNew);
      void this.#moveReads(server, onIdle?.code === 'timeout');
    }
  }

  /**
   * Fails the reads under way on a server that is down, so that they are sent elsewhere. They may
   * still be answered, so this is done only if another server answers or this one certainly hangs.
   */
  async #moveReads(server: Server, hangs: boolean): Promise<void> {
    if (server.reading.size === 0) return;
    const others = this.all.filter(({ failure }) => !failure);
    if (!hangs) await Promise.all(others.map((other) => this.probe(other)));
    if (!server.failure || !(hangs || this.anyUp)) return;
    for (const stuck of server.reading) stuck.fail('unreachable', 'it has stopped answering');
  }

  async #askOnNewConnection(server: Server): Promise<void> {
    if (this.#logins) return this.#logins.probe(server);
    const connection = await Connection.open(server, this.#options);
    this.#probes.add(connection);
    try {
      if (!this.#closed) await this.#ask(connection);
    } finally {
      this.#probes.delete(connection);
      connection.close();
    }
  }

  /** Sends a cheap call. Any reply, even an exception, shows that the server is alive. */
  async #ask(connection: Connection): Promise<void> {
    const status = encodeCall((client) => client.getStatus());
    await connection.exchange(status, { timeout: this.#options.connectTimeout });
  }
}
