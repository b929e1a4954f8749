import type { ObjectKind, ReadRule } from '../hive/rules.js';
import { ANONYMOUS } from '../identity/identity.js';
import type { ClientAddress, Outcome, Response } from '../transport/response.js';
import type { Call, Reply } from '../wire/protocol.js';
import type { Struct } from '../wire/struct.js';
import { failedCall } from './failures.js';
import type { LargeReplyRule } from './large-reply.js';
import { LastReads } from './last-reads.js';
import type { CallKind, SendOptions, Upstream } from './upstream.js';

/** A reply that will not be stored is passed on as it arrives, once it is larger than this. */
const RELAYED_WHOLE_BYTES = 1 << 20;
export const WHOLE_REPLY: LargeReplyRule = { wholeUpTo: RELAYED_WHOLE_BYTES, otherwise: 'wait' };

/**
 * The state of one client's connection, such as its user. The metastore cannot keep that state,
 * because the client's calls go over pooled connections. They are all sent through here.
 */
export class Session {
  readonly client: ClientAddress;
  identity = ANONYMOUS;
  /** The client has closed its side. */
  gone = false;
  readonly #upstream: Upstream;
  #lastReads: LastReads | undefined = undefined;

  constructor(client: ClientAddress, upstream: Upstream) {
    this.client = client;
    this.#upstream = upstream;
  }

  /**
   * A framed client cannot be streamed to: a frame begins with its length, which is known only at the
   * end.
   */
  get takesStreams(): boolean {
    return !this.client.framed;
  }

  noteRead({ shows }: ReadRule, reply: Reply): void {
    if (shows?.at.endsWith('[]')) this.#lastReads?.forget(shows.object);
    else if (shows) (this.#lastReads ??= new LastReads()).note(shows, reply);
  }

  lastRead(kind: ObjectKind): Struct | undefined {
    return this.#lastReads?.get(kind);
  }

  /** Rejects with an `UpstreamError` if there is no answer. */
  send(call: Call, kind: CallKind, options?: SendOptions): Promise<Reply> {
    return this.#upstream.send(call, this.identity, kind, options);
  }

  /** How to handle a large reply that is relayed without being parsed. */
  relayRule(kind: CallKind): LargeReplyRule | undefined {
    if (this.takesStreams) return { wholeUpTo: RELAYED_WHOLE_BYTES, otherwise: 'stream' };
    // A write has no timeout, so its reply must not wait for room that its own call may be taking.
    return kind === 'write' ? undefined : WHOLE_REPLY;
  }

  /** Sends a call, and responds with the metastore's reply or with the lack of one. */
  async relay(
    call: Call,
    kind: CallKind,
    outcome: Outcome,
    options?: SendOptions,
  ): Promise<Response> {
    const isAwaited = kind === 'read' ? (): boolean => !this.gone : undefined;
    try {
      const reply = await this.send(call, kind, {
        largeReply: this.relayRule(kind),
        isAwaited,
        ...options,
      });
      return { outcome, reply };
    } catch (error) {
      return failedCall(call, kind, error);
    }
  }
}
