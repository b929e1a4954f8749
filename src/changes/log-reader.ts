import thrift from 'thrift';
import types from '../../thrift/generated/metastore_types.js';
import type { Identity } from '../identity/identity.js';
import { ReplyDropped } from '../upstream/large-reply.js';
import { callOver } from '../upstream/own-calls.js';
import type { DedicatedConnection, SendOptions, Upstream } from '../upstream/upstream.js';
import type { Call, Reply } from '../wire/protocol.js';
import type { LogEvent } from './event-changes.js';
import { listenersOf } from './server-survey.js';

/** The `thrift` package exports this function, but its type declarations lack it. */
const { fromBigInt } = thrift as unknown as { fromBigInt: (id: number) => types.EventId['id'] };

const MOST_EVENTS = 200;
const FIRST_EVENTS = 8;
const PAGE_BYTES = 4 << 20;
/** The metastore pages by count alone, and one event can take megabytes. */
const LIMITED_PAGE: SendOptions = { largeReply: { wholeUpTo: 4 * PAGE_BYTES, otherwise: 'drop' } };

/** The calls that read the notification log, on a connection of their own. */
export class LogReader {
  /** How many connections it has opened. A metastore's settings change only with a restart. */
  connections = 0;
  readonly #upstream: Upstream;
  readonly #identity: Identity;
  #connection: DedicatedConnection | undefined;
  #hasListener: boolean | undefined;
  #pageSize = FIRST_EVENTS;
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

  /**
   * Reads a page of events: at least `least`, if there are that many. Pages grow while events are
   * small.
   */
  async eventsAfter(id: number, least: number): Promise<[id: number, event: LogEvent][]> {
    const limit = least + this.#pageSize - 1;
    const request = new types.EventsRequest({ after: fromBigInt(id), limit });
    let bytes = 0;
    const exchange = async (call: Call): Promise<Reply> => {
      const reply = await this.#exchange(call, limit > least ? LIMITED_PAGE : undefined);
      bytes = reply.body.length;
      return reply;
    };
    try {
      const reply = await callOver(exchange, (client) => client.get_next_notification(request));
      const events = (reply.events as types.Event[] | null) ?? [];
      const fitting = Math.floor((PAGE_BYTES * events.length) / bytes);
      this.#pageSize = Math.max(Math.min(fitting, 4 * events.length, MOST_EVENTS), 1);
      return events.map((event) => [event.id.toNumber(), event]);
    } catch (error) {
      if (!(error instanceof ReplyDropped)) throw error;
      this.#pageSize = 1;
      return this.eventsAfter(id, least);
    }
  }

  async hasListener(): Promise<boolean> {
    return (this.#hasListener ??= (await listenersOf(this.#exchange)).length > 0);
  }

  close(): void {
    this.#closed = true;
    this.#connection?.close();
  }

  readonly #exchange = async (call: Call, options?: SendOptions): Promise<Reply> => {
    if (!this.#connection || this.#connection.closed) {
      this.#hasListener = undefined;
      this.#connection = await this.#upstream.connectOutsidePool(this.#identity);
      this.connections++;
      if (this.#closed) this.#connection.close();
    }
    return this.#connection.send(call, 'poll', options);
  };
}
