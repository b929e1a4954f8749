import type { Logger } from 'pino';
import type { Identity } from '../../identity/identity.js';
import { trueWithin } from '../../runtime/clock.js';
import type { Clock } from '../../runtime/clock.js';
import { UpstreamError } from '../../upstream/errors.js';
import { encodeCall } from '../../upstream/own-calls.js';
import type { Upstream } from '../../upstream/upstream.js';
import { MessageType } from '../../wire/protocol.js';
import { isSuccess, resultField } from '../../wire/result.js';

/** The result field of NoSuchObjectException in `get_database`. */
const NOT_FOUND = 1;
/** The views must also work while the metastore hangs, which is when they are wanted most. */
const DEADLINE_MS = 1000;

export function realSchemaWarning(name: string): string {
  return `The metastore has a real schema named ${name}, so the proxy's views are off: choose another sql.schema`;
}

/** Finds out whether the metastore has a schema with the name that the proxy uses for its own. */
export class RealSchema {
  /** As of the metastore's last answer. */
  exists = false;
  readonly #name: string;
  readonly #upstream: Upstream;
  readonly #clock: Clock;
  readonly #log: Logger;

  constructor(name: string, upstream: Upstream, clock: Clock, log: Logger) {
    this.#name = name;
    this.#upstream = upstream;
    this.#clock = clock;
    this.#log = log;
  }

  /** Whether the user's call is the metastore's to answer. If that does not say soon, its last answer counts. */
  async isThereFor(identity: Identity): Promise<boolean> {
    let isThere = this.exists;
    const asked = this.#ask(identity).then((answer) => ((isThere = answer), true));
    await trueWithin(this.#clock, DEADLINE_MS, asked);
    return isThere;
  }

  async #ask(identity: Identity): Promise<boolean> {
    const call = encodeCall((client) => client.get_database(this.#name));
    try {
      const reply = await this.#upstream.send(call, identity, 'poll');
      const isAbsent = reply.type === MessageType.REPLY && resultField(reply.body) === NOT_FOUND;
      if (isSuccess(reply) && !this.exists) this.#log.warn(realSchemaWarning(this.#name));
      if (isAbsent || isSuccess(reply)) this.exists = !isAbsent;
      // Any other exception may be a refusal to show a schema that is there.
      return !isAbsent;
    } catch (error) {
      if (error instanceof UpstreamError) return this.exists;
      throw error;
    }
  }
}
