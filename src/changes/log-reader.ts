import thrift from 'thrift';
import types from '../../thrift/generated/metastore_types.js';
import type { Identity } from '../identity/identity.js';
import { UpstreamError } from '../upstream/errors.js';
import { callOver } from '../upstream/own-calls.js';
import type { Client } from '../upstream/own-calls.js';
import type { DedicatedConnection, Upstream } from '../upstream/upstream.js';
import type { LogEvent } from './event-changes.js';

const LISTENER_KEYS = [
  'hive.metastore.transactional.event.listeners',
  'metastore.transactional.event.listeners',
];

/** The package has these, and its declarations do not. */
const { fromBigInt } = thrift as unknown as { fromBigInt: (id: number) => types.EventId['id'] };

/** The calls that read the notification log, on a connection of their own. */
export class LogReader {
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
    const { id } = await this.#call((client) => client.get_current_notificationEventId());
    return id.toNumber();
  }

  async eventsAfter(id: number, limit: number): Promise<[id: number, event: LogEvent][]> {
    const request = new types.EventsRequest({ after: fromBigInt(id), limit });
    const reply = await this.#call((client) => client.get_next_notification(request));
    const events = reply.events as types.Event[] | null;
    return (events ?? []).map((event) => [event.id.toNumber(), event]);
  }

  /** A setting changes only with a restart, so it is asked for once per connection. */
  async hasListener(): Promise<boolean> {
    if (this.#hasListener !== undefined) return this.#hasListener;
    let listeners = '';
    for (const key of LISTENER_KEYS) {
      listeners ||= await this.#call((client) => client.get_config_value(key, '')).catch(
        (error: unknown) => (error instanceof UpstreamError ? Promise.reject(error) : ''),
      );
    }
    return (this.#hasListener = listeners.trim() !== '');
  }

  close(): void {
    this.#closed = true;
    this.#connection?.close();
  }

  async #call<Value>(invoke: (client: Client) => Promise<Value>): Promise<Value> {
    if (!this.#connection || this.#connection.closed) {
      this.#hasListener = undefined;
      this.#connection = await this.#upstream.connectOutsidePool(this.#identity);
      if (this.#closed) this.#connection.close();
    }
    const connection = this.#connection;
    return callOver((call) => connection.send(call, 'poll'), invoke);
  }
}
