import { LRUCache } from 'lru-cache';
import type { WorkloadObserver } from '../advice/workload-observer.js';
import type { Cache } from '../cache/cache.js';
import type { Caution, Joining, Key, Loaded, LoadedItem, LoadId, Query } from '../cache/types.js';
import type { EventLog } from '../changes/event-log.js';
import type { Pointers } from '../changes/pointers.js';
import { tableAt } from '../changes/scopes.js';
import { isUnlogged } from '../hive/read-call.js';
import type { ReadCall } from '../hive/read-call.js';
import type { Identity } from '../identity/identity.js';
import { SettingRefused, UpstreamError } from '../upstream/errors.js';
import { ReplyDropped } from '../upstream/large-reply.js';
import type { LargeReplyRule } from '../upstream/large-reply.js';
import { retryableError } from '../upstream/own-calls.js';
import type { ServerTraits, Sharing } from '../upstream/server-traits.js';
import type { Session } from '../upstream/session.js';
import type { Upstream } from '../upstream/upstream.js';
import { MessageType } from '../wire/protocol.js';
import type { Reply } from '../wire/protocol.js';
import type { BypassReason } from './decision.js';
import type { LastEvents } from './last-events.js';
import type { Permits } from './permits.js';
import { uncached } from './plans/plan.js';
import type { ReadPlan } from './plans/plan.js';
import type { Audience } from './prepared-reads.js';
import type { ReadPolicy } from './read-policy.js';

export interface LoaderParts {
  readonly cache: Cache<Reply>;
  readonly policy: ReadPolicy;
  readonly upstream: Upstream;
  readonly serverTraits: ServerTraits;
  readonly permits: Permits;
  readonly lastEvents: LastEvents;
  readonly pointers: Pointers;
  readonly eventLog: EventLog | undefined;
  readonly observer: WorkloadObserver | undefined;
}

/** What a query loads, and the sharing that was in force when it was made. */
interface Source {
  readonly read: ReadCall;
  readonly plan: ReadPlan;
  readonly audience: Audience;
  readonly sharing: Sharing;
  readonly wantsValues: boolean;
}

/**
 * Stands for a reply that was dropped for its size. It is private, so each reader then asks the
 * metastore again for all of its keys.
 */
const GIVEN_UP: Loaded<Reply> = {
  answer: { type: MessageType.REPLY, body: Buffer.alloc(0) },
  private: true,
};
const MAX_JOINING_BYTES = 8 << 20;
const BYTES_PER_TABLE = 100;

/** Fetches what the cache lacks, and decides which of it may be stored or shared. */
export class Loader {
  readonly #parts: LoaderParts;
  /** The tables whose last load not every reader could use, so that those do not wait for the next. */
  readonly #joining = new LRUCache<string, Joining>({
    maxSize: MAX_JOINING_BYTES,
    sizeCalculation: (_, table) => BYTES_PER_TABLE + table.length,
  });

  constructor(parts: LoaderParts) {
    this.#parts = parts;
  }

  queryFor(read: ReadCall, plan: ReadPlan, audience: Audience, wantsValues = false): Query<Reply> {
    const { policy } = this.#parts;
    const { shows, cache } = read.rule;
    const showsTables = shows?.object === 'table';
    const source = { read, plan, audience, sharing: policy.sharing, wantsValues };
    return {
      keys: plan.keys,
      region: policy.regions[cache],
      tracking: shows && { label: plan.label, logged: !isUnlogged(read) },
      checksMissing: showsTables && policy.checksMissingTables,
      form: read.method,
      wantsValues,
      joining: showsTables ? this.#joiningOf : undefined,
      load: (wanted, readers: readonly Session[], id) => this.#load(source, wanted, readers, id),
    };
  }

  /** Whether the reply must be searched for Iceberg pointers, and so cannot be streamed. */
  needsWholeReply({ rule }: ReadCall): boolean {
    const { policy, eventLog } = this.#parts;
    const mayCacheIceberg =
      policy.iceberg === 'checked' ? !!eventLog : policy.iceberg === 'trusted';
    return mayCacheIceberg && rule.shows?.object === 'table';
  }

  /** Call it before any reply is passed on. */
  async noteReply(read: ReadCall, reply: Reply, load?: LoadId): Promise<void> {
    const { observer, pointers } = this.#parts;
    observer?.onReply(read, reply);
    if (!reply.rest && this.needsWholeReply(read)) await pointers.noteReply(read, reply, load);
  }

  readonly #joiningOf = ({ path }: Key): Joining => {
    const joining = this.#joining.get(path.join('/')) ?? 'any';
    return joining === 'checked' && this.#icebergCaution() !== 'check' ? 'none' : joining;
  };

  async #load(
    source: Source,
    wanted: readonly number[],
    readers: readonly Session[],
    id: LoadId | undefined,
  ): Promise<Loaded<Reply>> {
    const { policy, permits, serverTraits, lastEvents } = this.#parts;
    const { read, plan, audience, sharing } = source;
    const identity = readers.at(0)?.identity ?? audience.identity;
    lastEvents.noteRead(read.named);
    let answer;
    try {
      answer = await this.#fetch(source, wanted, readers, identity);
    } catch (error) {
      if (error instanceof ReplyDropped) return GIVEN_UP;
      const hasOtherUsers = readers.some((each) => each.identity.user !== identity.user);
      if (!hasOtherUsers || !concernsOneUser(error)) throw error;
      // The other readers then ask for themselves.
      return { answer: retryableError(`hms-cache: ${error.message}`), private: true };
    }
    await this.noteReply(read, answer, id);
    serverTraits.renew();
    const isShared = audience.cacheKey === identity.sharedKey;
    if (answer.rest || (isShared && !(await this.#mayStillShare(sharing))))
      return { answer, private: true };

    const interpreted = await plan.interpret(wanted, answer, policy.maxReplyBytes);
    if (sharing === 'permits') permits.noteLoad(read, identity, plan.keys[0]);
    let { items } = interpreted;
    if (read.rule.shows?.object === 'table')
      items = items?.map((item, at) => this.#judgeAndNote(item, plan.keys[wanted[at]]));
    if (read.rule.readsSchemaFile && this.#mayHaveSchemaFile(plan.keys[0])) {
      items = items?.map(({ bytes }) => uncached(bytes, 'schema_file'));
      lastEvents.noteRead(read.named, 'schema_file');
    }
    return {
      answer,
      items,
      // A listener's refusal of one user is no answer for another.
      private: interpreted.private ?? (!items && isShared && sharing === 'permits'),
      outdates: interpreted.outdates,
    };
  }

  #fetch(
    { read, plan, wantsValues }: Source,
    wanted: readonly number[],
    readers: readonly Session[],
    identity: Identity,
  ): Promise<Reply> {
    const { upstream, policy } = this.#parts;
    const call = { name: read.method, body: plan.argumentsFor(wanted) };
    const first = readers.at(0);
    // A part of a batch, or a refresh, is of use only if it can be split and stored.
    const isWholeAnswer = first && wanted.length === plan.keys.length && !wantsValues;
    const mayStream = first?.takesStreams && !this.needsWholeReply(read);
    const largeReply: LargeReplyRule = {
      wholeUpTo: policy.maxReplyBytes,
      otherwise: !isWholeAnswer ? 'drop' : mayStream ? 'stream' : 'wait',
    };
    const isAwaited = first && ((): boolean => readers.some(({ gone }) => !gone));
    return upstream.send(call, identity, first ? 'read' : 'refresh', { largeReply, isAwaited });
  }

  /** The reply may be from a metastore that has been restarted with other settings. */
  async #mayStillShare(sharing: Sharing): Promise<boolean> {
    const { policy, serverTraits } = this.#parts;
    if (policy.shareSetting !== 'auto') return true;
    return (!serverTraits.isDue || (await serverTraits.confirm())) && policy.sharing === sharing;
  }

  #judgeAndNote(item: LoadedItem, key: Key): LoadedItem {
    const { lastEvents } = this.#parts;
    const [judged, name] = [this.#judgeTable(item, key), tableAt(key.path)];
    if (name && item.state === 'missing') lastEvents.noteMissing(name);
    else lastEvents.noteRead(name, judged.reason as BypassReason | undefined);
    return judged;
  }

  #judgeTable(item: LoadedItem, { path }: Key): LoadedItem {
    const { policy, eventLog } = this.#parts;
    let judged = item;
    if (item.caution) {
      const caution = this.#icebergCaution();
      judged = caution ? { ...item, caution } : uncached(item.bytes, 'iceberg');
    } else if (item.state === 'missing' && policy.checksMissingTables) {
      // There is no use in storing a "not found" that could not be checked.
      if (eventLog?.exactness !== 'exact') return uncached(item.bytes, 'log_not_exact');
    }
    if (judged.state === 'private') this.#joining.set(path.join('/'), 'none');
    else if (judged.caution === 'check') this.#joining.set(path.join('/'), 'checked');
    else if (this.#joining.size > 0) this.#joining.delete(path.join('/'));
    return judged;
  }

  /** No event tells of a change to such a file. Avro, and HBase with Avro, name it in a `*.schema.url`. */
  #mayHaveSchemaFile({ path }: Key): boolean {
    return this.#parts.cache.peekTracked(path)?.bytes.includes('schema.url') ?? true;
  }

  /** Undefined while Iceberg tables are not cached. */
  #icebergCaution(): Caution | undefined {
    const { policy, eventLog } = this.#parts;
    if (policy.iceberg === 'trusted') return 'track';
    return policy.iceberg === 'checked' && eventLog?.exactness === 'exact' ? 'check' : undefined;
  }
}

/** A refused `set_ugi`, or a user's full share of the queue. */
function concernsOneUser(error: unknown): error is UpstreamError {
  if (!(error instanceof UpstreamError) || error instanceof SettingRefused) return false;
  return error.code === 'handshake' || error.code === 'queue_full';
}
