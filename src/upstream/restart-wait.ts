import type { Clock } from '../runtime/clock.js';
import type { Answer, Response } from '../transport/response.js';
import { unavailable } from './failures.js';
import type { Servers } from './servers.js';
import type { Session } from './session.js';

const RETRY_MS = 100;

/**
 * Holds calls while the metastore restarts. Hive's client rides out a restart by trying to connect
 * again and again, but it repeats a call only once. Its connections to the proxy succeed, so the
 * proxy must do the waiting for it. Only a read, or a call that never left, gets here.
 */
export class RestartWait {
  readonly #servers: Servers;
  readonly #clock: Clock;
  readonly #waitMs: number;
  readonly #waiting = new Map<Session, () => void>();

  constructor(servers: Servers, clock: Clock, waitMs: number) {
    this.#servers = servers;
    this.#clock = clock;
    this.#waitMs = waitMs;
    servers.onRecovery = () => {
      for (const wake of this.#waiting.values()) wake();
    };
  }

  get size(): number {
    return this.#waiting.size;
  }

  /** Makes the call again whenever a server is back, until the outage has lasted too long. */
  async rideOut(first: Response, session: Session, again: () => Answer): Promise<Response> {
    const { lostAt } = this.#servers;
    if (first.close?.reason !== 'metastore_down') return first;
    // A metastore that has never answered is more likely mistyped than restarting.
    if (lostAt === undefined) return unavailable(first.close.cause);
    const deadline = lostAt + this.#waitMs;
    let response = first;
    while (response.close?.reason === 'metastore_down' && this.#clock.now() < deadline) {
      // A server may seem up and still take no calls, as when the proxy is stopping.
      const wakeAt = this.#servers.anyUp ? this.#clock.now() + RETRY_MS : deadline;
      if (!session.gone) await this.#sleep(session, wakeAt);
      // A client that has given up may be repeating its write elsewhere.
      if (session.gone) break;
      if (this.#servers.anyUp) response = await again();
    }
    return response;
  }

  noteGone(session: Session): void {
    if (this.#waiting.size > 0) this.#waiting.get(session)?.();
  }

  #sleep(session: Session, wakeAt: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel();
        this.#waiting.delete(session);
        resolve();
      };
      const cancel = this.#clock.after(wakeAt - this.#clock.now(), wake);
      this.#waiting.set(session, wake);
    });
  }
}
