import type { Cache } from '../../cache/cache.js';
import type { Change } from '../../changes/change.js';
import type { EventLog } from '../../changes/event-log.js';
import { displayName } from '../../hive/names.js';
import type { GuardShape, WriteRule } from '../../hive/rules.js';
import type { Clock } from '../../runtime/clock.js';
import { Pacer } from '../../runtime/pacer.js';
import type { Session } from '../../upstream/session.js';
import { splice } from '../../wire/splice.js';
import { Struct } from '../../wire/struct.js';
import type { Span } from '../../wire/struct.js';
import { CurrentObjects, UnreadableError } from './current-objects.js';
import { describeDifference } from './differences.js';
import { CONFLICT_TEXT, pointerOf } from './iceberg.js';
import type { Ledger, Suspect } from './ledger.js';
import type { Owner } from './owners.js';
import type { ClearedCopy, Peers } from './peers.js';
import { inBatches, search } from './search.js';
import type { SuspectBatch } from './search.js';
import { hasBystanders, subjectOf } from './subject.js';
import { differencesSince, judgeAlter, judgeDrop } from './verdicts.js';
import type { Contested, Objection, StaleCopy } from './verdicts.js';
import { KnownColumns, versionOf } from './version.js';
import type { Version } from './version.js';

export interface GuardOptions {
  readonly clock: Clock;
  readonly defaultCatalog: string;
  readonly carryOver: boolean;
  readonly peers?: Peers;
  readonly eventLog?: Pick<EventLog, 'check'>;
}

export interface Write {
  readonly rule: WriteRule;
  readonly args: Struct;
  readonly changes: readonly Change[];
  readonly arrivedAt: number;
  readonly session: Pick<Session, 'send' | 'lastRead'>;
}

export type Verdict =
  | { readonly kind: 'send' }
  | { readonly kind: 'carry over'; readonly object: string; readonly body: Buffer }
  | {
      readonly kind: 'refuse';
      readonly object: string;
      readonly message: string;
      readonly resultField: number;
      /** For an Iceberg commit: the words that tell its client to clean up and try again. */
      readonly conflict?: string;
    };

const SEND: Verdict = { kind: 'send' };
const NAMED_DIFFERENCES = 5;
const COMPARE_STRIDE_BYTES = 128 << 10;
/**
 * How much larger than the current version a sent object may be. Comparing takes many times the
 * object's size in memory, so a client must not be free to choose that size.
 */
const MAX_GROWTH = { factor: 4, bytes: 256 << 10 };

/** The state of one write's check: its reader of current versions, and the copies cleared so far. */
interface CheckState {
  readonly reader: CurrentObjects;
  readonly cleared: ClearedCopy[];
  readonly columns: KnownColumns;
  readonly arrivedAt: number;
}

/**
 * Keeps a write from undoing a change that the cache hid from its sender:
 *
 *   proxy caches S ── another writer makes it C ── client reads S, a hit ── client sends S + edit
 *
 * The metastore would take that as a wish to turn C back into S. So if the ledger has suspect
 * copies of what a write acts on, the guard reads the current version first. A copy that equals it
 * was never stale, and is cleared. The others are compared with the write in `verdicts.ts`.
 */
export class Guard {
  carriedOver = 0;
  readonly #cache: Pick<Cache<unknown>, 'swept'>;
  readonly #ledger: Ledger;
  readonly #options: GuardOptions;

  constructor(cache: Pick<Cache<unknown>, 'swept'>, ledger: Ledger, options: GuardOptions) {
    this.#cache = cache;
    this.#ledger = ledger;
    this.#options = options;
  }

  /** Call it with the write's lease in force. Rejects if the current version cannot be read. */
  async check(write: Write): Promise<Verdict> {
    const { guard: shape, rewrites } = write.rule;
    if (!shape && !rewrites) return SEND;
    await this.#cache.swept();
    const reader = new CurrentObjects(
      (call) => write.session.send(call, 'read', { priority: 'write' }),
      this.#options.defaultCatalog,
    );
    const state = { reader, cleared: [], columns: new KnownColumns(), arrivedAt: write.arrivedAt };
    const verdict = shape ? await this.#judge(write, shape, state) : SEND;
    if (verdict.kind !== 'refuse' && hasBystanders(write))
      await this.#clearBystanders(write, state);
    await this.#options.peers?.tellCleared(state.cleared);
    if (verdict.kind === 'carry over') this.carriedOver++;
    return verdict;
  }

  async #judge(write: Write, shape: GuardShape, state: CheckState): Promise<Verdict> {
    const { clock, defaultCatalog, carryOver, peers, eventLog } = this.#options;
    const { args, session } = write;
    const subject = await subjectOf(write, shape, defaultCatalog);
    if (!subject) return SEND;
    const { owner, ids } = subject;
    await peers?.gather({ owner, ids: ids && [...ids] });
    let suspected = await this.#ledger.idsOf(owner, ids);
    // A check of an exact log clears most copies, and costs the metastore less than reading them.
    if (suspected.size > 0 && (await eventLog?.check()))
      suspected = await this.#ledger.idsOf(owner, ids);
    if (suspected.size === 0) return SEND;
    const sent = await subject.among(suspected);

    const replacements: [Span, Buffer][] = [];
    let object = '';
    let lastRead: Version | undefined;
    for await (const batch of inBatches(this.#ledger, owner, sent.keys())) {
      for await (const [id, found] of this.#staleOf(batch, state)) {
        const shown = session.lastRead(owner.kind);
        lastRead ??= shown && versionOf(owner.kind, shown, state.columns);
        const contested = { ...found, lastRead };
        const objects = sent.get(id)?.map((start) => new Struct(args.bytes, start));
        for (const each of objects?.length ? objects : [undefined]) {
          const judgement = each
            ? judgeAlter(
                contested,
                each,
                sentVersion(shape, args, each, found.current, state.columns),
                carryOver,
              )
            : judgeDrop(contested);
          if (!judgement) continue;
          object = describeObject(owner, id);
          if (!Buffer.isBuffer(judgement))
            return refusal(object, shape, judgement, found.currentVersion, clock.now());
          if (each) replacements.push([each, judgement]);
        }
      }
    }
    if (replacements.length === 0) return SEND;
    return { kind: 'carry over', object, body: splice(args.bytes, replacements) };
  }

  /**
   * Clears the suspect copies that equal the current version. Yields the objects that have stale ones.
   */
  async *#staleOf(
    [owner, suspects]: SuspectBatch,
    { reader, cleared, columns, arrivedAt }: CheckState,
  ): AsyncGenerator<[string, Omit<Contested, 'lastRead'>]> {
    const { peers } = this.#options;
    const { kind } = owner;
    const pacer = new Pacer(COMPARE_STRIDE_BYTES);
    const served: [string, Struct][] = [];
    for (const [id, [{ bytes, start }]] of suspects) {
      const copy = new Struct(bytes, start);
      served.push([id, copy]);
      if (pacer.due(copy.end - start)) await pacer.pause();
    }

    for await (const [id, current] of reader.of(owner, served)) {
      const stale: (StaleCopy & { suspects: Suspect[] })[] = [];
      let currentVersion: Version | undefined;
      for (const [object, alike] of distinctCopies(current, suspects.get(id) ?? [])) {
        if (pacer.due(object.end - object.start)) await pacer.pause();
        const version = object === current ? undefined : versionOf(kind, object, columns);
        if (version && pacer.due(current.end - current.start)) await pacer.pause();
        if (version) currentVersion ??= versionOf(kind, current, columns);
        if (
          version &&
          currentVersion &&
          differencesSince(kind, version, currentVersion).length > 0 &&
          !(await reader.isAnotherViewOf(owner, version))
        ) {
          const until = alike.reduce((latest, each) => Math.max(latest, each.until), 0);
          stale.push({ object, version, until, suspects: alike });
        } else {
          if (peers && alike.length > 0) cleared.push(peers.noteCleared(owner, id, alike[0]));
          for (const suspect of alike) suspect.clear();
        }
      }
      if (pacer.due(current.end - current.start)) await pacer.pause();
      // Another write through the proxy may have cleared a copy, and then changed the object.
      if (stale.length > 0) await peers?.catchUp();
      const left = stale.filter(
        (copy) =>
          copy.until > arrivedAt && copy.suspects.some((suspect) => suspect.isStillSuspect()),
      );
      if (currentVersion && left.length > 0)
        yield [id, { kind, current, currentVersion, stale: left }];
    }
  }

  /**
   * A drop, rename or cascade changes objects that it does not send. If their suspects were not
   * cleared first, this write would later look like a change made elsewhere.
   */
  async #clearBystanders({ changes }: Write, state: CheckState): Promise<void> {
    await this.#options.peers?.gather({ changes });
    try {
      for await (const batch of search(this.#ledger, { changes })) {
        const stale = this.#staleOf(batch, state);
        while (!(await stale.next()).done);
      }
    } catch (error) {
      // A user may be allowed to drop what they cannot read. The copies then stay suspect, which is safe.
      if (!(error instanceof UnreadableError)) throw error;
    }
  }
}

/** Groups copies that have the same bytes, as those of many users do. `current` leads its group. */
function distinctCopies(current: Struct, suspects: readonly Suspect[]): Map<Struct, Suspect[]> {
  const groups = new Map<Struct, Suspect[]>([[current, []]]);
  for (const suspect of suspects) {
    const { bytes, start } = suspect;
    const same = [...groups.keys()].find((known) =>
      known.bytes
        .subarray(known.start, known.end)
        .equals(bytes.subarray(start, start + known.end - known.start)),
    );
    if (same) groups.get(same)?.push(suspect);
    else groups.set(new Struct(bytes, start), [suspect]);
  }
  return groups;
}

/** Hive 4 lets a client send the columns of many partitions once, beside them. */
function sentVersion(
  { object: kind, sharedColumns }: GuardShape,
  args: Struct,
  object: Struct,
  current: Struct,
  known: KnownColumns,
): Version {
  const [columns] = sharedColumns ? args.select(sharedColumns) : [];
  const sizeOf = (span: Span | undefined): number => (span ? span.end - span.start : 0);
  if (sizeOf(object) + sizeOf(columns) > MAX_GROWTH.factor * sizeOf(current) + MAX_GROWTH.bytes) {
    throw new UnreadableError(
      `a stale copy of this ${kind} was served in the last minute, and the write is too large to be compared with it`,
    );
  }
  const version = versionOf(kind, object, known);
  return columns && !version.has('column')
    ? version.set('column', known.at(args.bytes, columns))
    : version;
}

function describeObject(owner: Owner, id: string): string {
  if (owner.kind === 'function') return `function ${id}`;
  const name = displayName(owner);
  return owner.kind === 'partition' ? `partition (${id}) of ${name}` : `${owner.kind} ${name}`;
}

function refusal(
  object: string,
  shape: GuardShape,
  { differences, until }: Objection,
  current: Version,
  now: number,
): Verdict {
  const names = [...new Set(differences.map(describeDifference))];
  const more = names.length - NAMED_DIFFERENCES;
  const listed =
    names.slice(0, NAMED_DIFFERENCES).join(', ') + (more > 0 ? ` and ${more} more` : '');
  const cause = `its ${listed} changed elsewhere while a cached copy was being served`;
  const wait = `${Math.max(Math.ceil((until - now) / 1000), 1)} seconds`;
  const message = shape.sends
    ? `hms-cache refused to alter ${object}: ${cause}, and this write would undo that change. ` +
      `Nothing was overwritten. Run the statement again, or wait ${wait} if you mean to undo it. ` +
      'If it was an INSERT, check first: its files may already be in place.'
    : `hms-cache refused to drop ${object}: ${cause}, and the drop may delete the wrong files. ` +
      `Nothing was dropped. Run the statement again. If it is refused again, wait ${wait}.`;
  const pointer = shape.object === 'table' && shape.sends ? pointerOf(current) : undefined;
  const conflict = pointer && `${CONFLICT_TEXT} '${pointer}'.`;
  return { kind: 'refuse', object, message, resultField: shape.refusal, conflict };
}
