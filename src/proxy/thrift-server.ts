import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { levels } from 'pino';
import type { Logger } from 'pino';
import { every } from '../runtime/clock.js';
import type { Cancel, Clock } from '../runtime/clock.js';
import { causeOf } from '../runtime/errors.js';
import type { ThrottledLog } from '../runtime/throttled-log.js';
import type { Address } from '../upstream/connection.js';
import type { Message } from '../wire/protocol.js';
import { ClientConnection } from './client-connection.js';
import type { ClientHost, ClientLimits } from './client-connection.js';
import { CLOSE_REASONS } from './outcome.js';
import type { CloseReason, Outcome } from './outcome.js';
import type { RequestHandler } from './request-handler.js';
import { Roster } from './roster.js';
import type { Session } from './session.js';

export interface ThriftServerOptions {
  readonly clock: Clock;
  readonly limits: ClientLimits;
  readonly maxConnections: number;
  readonly tls: tls.TlsOptions | undefined;
  readonly handler: RequestHandler;
  readonly onAnswered: (outcome: Outcome, ms: number) => void;
  readonly log: Logger;
  readonly warnings: ThrottledLog;
}

const LISTEN_BACKLOG = 4096;
const KEEP_ALIVE_MS = 60_000;
const DEBUG_LEVEL = levels.values.debug;

/** Accepts Thrift clients, and lets them go in good order. */
export class ThriftServer implements ClientHost {
  readonly clock: Clock;
  readonly limits: ClientLimits;
  readonly handler: RequestHandler;
  bufferedBytes = 0;
  readonly rejections = new Map<CloseReason, number>(CLOSE_REASONS.map((reason) => [reason, 0]));
  readonly #options: ThriftServerOptions;
  readonly #server: net.Server;
  readonly #connections = new Roster<ClientConnection>();
  readonly #stopKeepingAlive: Cancel;
  #onEmpty: (() => void) | undefined;

  constructor(options: ThriftServerOptions) {
    this.clock = options.clock;
    this.limits = options.limits;
    this.handler = options.handler;
    this.#options = options;
    // Half open, because the metastore answers a call whose sender has closed its side.
    const socketOptions = { allowHalfOpen: true, noDelay: true };
    const accept = (socket: net.Socket): void => {
      const connection = new ClientConnection(socket, this);
      this.#connections.add(connection);
      if (!this.accepting) connection.endWhenIdle();
    };
    const handshakeTimeout = options.limits.stallTimeout;
    this.#server = options.tls
      ? tls.createServer({ ...options.tls, ...socketOptions, handshakeTimeout }, accept)
      : net.createServer(socketOptions, accept);
    // Turning this on takes four system calls, which a connection for a single call need not pay.
    this.#stopKeepingAlive = every(this.clock, KEEP_ALIVE_MS, () => {
      for (const connection of this.#connections.all()) connection.keepAlive(KEEP_ALIVE_MS);
    });
    this.#server.maxConnections = options.maxConnections;
    this.#server.on('drop', (peer) => {
      const cause = `${options.maxConnections} clients are connected`;
      this.#reject('too_many_connections', { cause, client: peer?.remoteAddress });
    });
    this.#server.on('tlsClientError', (error: NodeJS.ErrnoException, socket: tls.TLSSocket) => {
      // A bare TCP health check hangs up before the handshake.
      const cause =
        socket.authorizationError ??
        (error.code === 'ECONNRESET' ? undefined : (error.code ?? causeOf(error)));
      if (cause) this.#reject('handshake', { cause, client: socket.remoteAddress });
      socket.destroy();
    });
  }

  get accepting(): boolean {
    return this.#server.listening;
  }

  get connections(): number {
    return this.#connections.size;
  }

  async listen({ host, port }: Address): Promise<Address> {
    await once(this.#server.listen({ host, port, backlog: LISTEN_BACKLOG }), 'listening');
    this.#server.on('error', (error) => {
      this.#options.warnings.warn('accept', { cause: causeOf(error) }, 'Could not accept a client');
    });
    return { host, port: (this.#server.address() as net.AddressInfo).port };
  }

  /** Stops accepting. Resolves once every call that has arrived is answered. */
  async drain(): Promise<void> {
    this.#server.close();
    for (const connection of this.#connections.all()) connection.endWhenIdle();
    if (this.#connections.size > 0) await new Promise<void>((empty) => (this.#onEmpty = empty));
  }

  destroy(): void {
    this.#stopKeepingAlive();
    this.#server.close();
    for (const connection of this.#connections.all()) connection.destroy();
  }

  answered(outcome: Outcome, ms: number, call: Message, session: Session): void {
    const { onAnswered, log } = this.#options;
    onAnswered(outcome, ms);
    if (log.levelVal <= DEBUG_LEVEL) {
      log.debug(
        { method: call.name, outcome, ms, user: session.user, client: session.peer },
        'Call',
      );
    }
  }

  rejected(reason: CloseReason, cause: string, { peer, user }: Session, err?: unknown): void {
    this.#reject(reason, { cause, client: peer, user, err });
  }

  finished(connection: ClientConnection): void {
    this.#connections.delete(connection);
    if (this.#connections.size === 0) this.#onEmpty?.();
  }

  #reject(reason: CloseReason, fields: object): void {
    this.rejections.set(reason, (this.rejections.get(reason) ?? 0) + 1);
    this.#options.warnings.warn(reason, { reason, ...fields }, "Closed a client's connection");
  }
}
