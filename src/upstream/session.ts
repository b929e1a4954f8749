import type { ObjectKind, ReadRule } from '../hive/rules.js';
import { ANONYMOUS } from '../identity/identity.js';
import type { ClientAddress, Outcome, Response } from '../transport/response.js';
import type { Call, Reply } from '../wire/protocol.js';
import { firstStructAt, isSuccess } from '../wire/result.js';
import type { FieldPath, Struct } from '../wire/struct.js';
import { failedCall } from './failures.js';
import type { CallKind, DedicatedConnection, Upstream } from './upstream.js';

/** What the metastore would remember of one client's connection, and the way from it to the metastore. */
export class Session {
  readonly client: ClientAddress;
  identity = ANONYMOUS;
  /** Opened by `setMetaConf`, whose effect lives on one metastore connection. */
  dedicated: DedicatedConnection | undefined = undefined;
  readonly #upstream: Upstream;
  #lastReads: Partial<Record<ObjectKind, { at: FieldPath; reply: Reply }>> | undefined = undefined;

  constructor(client: ClientAddress, upstream: Upstream) {
    this.client = client;
    this.#upstream = upstream;
  }

  /** Keeps the last reply that shows a single object, for each kind. The guard asks for it. */
  noteRead({ shows }: ReadRule, reply: Reply): void {
    if (shows && !shows.at.endsWith('[]'))
      (this.#lastReads ??= {})[shows.object] = { at: shows.at, reply };
  }

  lastRead(kind: ObjectKind): Struct | undefined {
    const last = this.#lastReads?.[kind];
    return last && isSuccess(last.reply) ? firstStructAt(last.reply.body, last.at) : undefined;
  }

  async dedicate(): Promise<void> {
    this.dedicated ??= await this.#upstream.dedicate(this.identity);
  }

  /** Rejects with an `UpstreamError` if there is no answer. */
  send(call: Call, kind: CallKind): Promise<Reply> {
    return this.dedicated?.send(call, kind) ?? this.#upstream.send(call, this.identity, kind);
  }

  /** Sends a call, and responds with the metastore's reply or with the lack of one. */
  async relay(call: Call, kind: CallKind, outcome: Outcome): Promise<Response> {
    try {
      return { outcome, reply: await this.send(call, kind) };
    } catch (error) {
      return failedCall(call, kind, error);
    }
  }
}
