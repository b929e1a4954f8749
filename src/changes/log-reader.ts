import thrift from 'thrift';
import types from '../../thrift/generated/metastore_types.js';
import type { Identity } from '../identity/identity.js';
import { callOver } from '../upstream/own-calls.js';
import type { DedicatedConnection, Upstream } from '../upstream/upstream.js';
import type { Call, Reply } from '../wire/protocol.js';
import type { LogEvent } from './event-changes.js';
import { listenersOf } from './server-survey.js';

/** The package has these, and its declarations do not. */
const { fromBigInt } = thrift as unknown as { fromBigInt: (id: number) => types.EventId['id'] };

/** The calls that read the notification log, on a connection of their own. */
export class LogReader {
  /** How many connections it has opened. A metastore's settings change only with a restart. */
  connections = 0;
  readonly #upstream: Upstream;
  readonly #identity: Identity;
  #connection: DedicatedConnection | undefined;
  #hasListener: boolean | undefined;
  #closed = false;

  constructor(upstream: Upstream, identity: Identity) {
    this.#upstream = upstream;
    this.#identity = identity;
  }

  async currentId(): Promise<number> {
    const { id } = await callOver(this.#exchange, (client) =>
      client.get_current_notificationEventId(),
    );
    return id.toNumber();
  }

  async eventsAfter(id: number, limit: number): Promise<[id: number, event: LogEvent][]> {
    const request = new types.EventsRequest({ after: fromBigInt(id), limit });
    const reply = await callOver(this.#exchange, (client) => client.get_next_notification(request));
    const events = reply.events as types.Event[] | null;
    return (events ?? []).map((event) => [event.id.toNumber(), event]);
  }

  async hasListener(): Promise<boolean> {
    return (this.#hasListener ??= (await listenersOf(this.#exchange)).length > 0);
  }

  close(): void {
    this.#closed = true;
    this.#connection?.close();
  }

  readonly #exchange = async (call: Call): Promise<Reply> => {
    if (!this.#connection || this.#connection.closed) {
      this.#hasListener = undefined;
      this.#connection = await this.#upstream.connectOutsidePool(this.#identity);
      this.connections++;
      if (this.#closed) this.#connection.close();
    }
    return this.#connection.send(call, 'poll');
  };
}
