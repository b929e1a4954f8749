import type { Identity } from '../identity/identity.js';
import type { Clock } from '../runtime/clock.js';
import { encodeCall } from './own-calls.js';
import type { Server, Servers } from './servers.js';

/**
 * A server is found to be down when a call to it fails. A standby gets no calls, and neither does
 * any server while all reads are hits. So whoever looks at the servers' health has quiet ones checked.
 */
export class Liveness {
  readonly #servers: Servers;
  readonly #identity: Identity;
  readonly #clock: Clock;
  readonly #timeout: number;
  readonly #checking = new Map<Server, Promise<void>>();

  constructor(servers: Servers, identity: Identity, clock: Clock, timeout: number) {
    this.#servers = servers;
    this.#identity = identity;
    this.#clock = clock;
    this.#timeout = timeout;
  }

  /** Never rejects. A server that is down is left to its probes. */
  async checkQuietFor(ms: number): Promise<void> {
    const since = this.#clock.now() - ms;
    const quiet = this.#servers.all.filter(
      ({ failure, answeredAt }) => !failure && answeredAt <= since,
    );
    for (const server of quiet.filter((each) => !this.#checking.has(each)))
      this.#checking.set(
        server,
        this.#check(server).finally(() => this.#checking.delete(server)),
      );
    await Promise.all(this.#checking.values());
  }

  /** It logs in first, because a probe leaves an error in the log of a metastore with Kerberos. */
  async #check(server: Server): Promise<void> {
    try {
      const connection = await this.#servers.open(server, this.#identity);
      const status = encodeCall((client) => client.getStatus());
      await connection
        .exchange(status, { timeout: this.#timeout })
        .finally(() => connection.close());
      this.#servers.markUp(server);
    } catch {
      await this.#servers.probe(server);
    }
  }
}
