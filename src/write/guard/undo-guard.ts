import type { Cache } from '../../cache/cache.js';
import type { Change } from '../../changes/change.js';
import { displayName } from '../../hive/names.js';
import { valuesOf } from '../../hive/objects.js';
import { partitionId } from '../../hive/partition-names.js';
import type { ReadCall } from '../../hive/read-call.js';
import type { GuardShape, ObjectKind, WriteRule } from '../../hive/rules.js';
import { textListsAt } from '../../hive/targets.js';
import type { Named } from '../../hive/targets.js';
import type { Identity } from '../../identity/identity.js';
import type { Clock } from '../../runtime/clock.js';
import type { Exchange } from '../../upstream/own-calls.js';
import type { Reply } from '../../wire/protocol.js';
import type { Struct } from '../../wire/struct.js';
import { readCurrent } from './current-version.js';
import { differences, isColumnFact, LOCATION, versionOf } from './facts.js';
import type { Version } from './facts.js';
import { Refusals } from './refusals.js';
import type { Conflict } from './refusals.js';
import { ServedVersions, WHOLE } from './served-versions.js';
import type { Copy, Edits, Owner } from './served-versions.js';

export interface Write {
  readonly rule: WriteRule;
  readonly args: Struct;
  readonly subject: Named | undefined;
  readonly changes: readonly Change[];
  readonly user: string | undefined;
}

export interface Refused {
  readonly object: string;
  readonly message: string;
  readonly resultField: number;
}

export type Verdict = { readonly refused: Refused } | { readonly onSuccess: () => Promise<void> };

/** One object of a write. A drop sends none. */
interface Sent {
  readonly values: string[];
  readonly object: Struct | undefined;
}

const NAMED_DIFFERENCES = 5;

/**
 * Refuses a write that would undo a change made behind the proxy.
 *
 *   proxy caches S ── another writer makes it C ── client reads S, a hit ── client sends S + edit
 *
 * The metastore would take that as a wish to turn C back into S.
 */
export class UndoGuard {
  readonly #cache: Cache<Reply>;
  readonly #served: ServedVersions;
  readonly #refusals: Refusals;
  readonly #defaultCatalog: string;

  constructor(cache: Cache<Reply>, clock: Clock, defaultCatalog: string) {
    this.#cache = cache;
    this.#served = new ServedVersions(cache);
    this.#refusals = new Refusals(clock);
    this.#defaultCatalog = defaultCatalog;
  }

  noteRead({ rule, named }: ReadCall, { user }: Identity): void {
    if (!this.#refusals.any || !rule.shows) return;
    const owner = ownerOf(rule.shows.object, named);
    if (owner) this.#refusals.noteRead(keyOf(owner, user));
  }

  /** Call it with the write's scope held. Rejects if the current version cannot be read. */
  async check(write: Write, exchange: Exchange): Promise<Verdict> {
    const { guard: shape } = write.rule;
    const owner = shape && ownerOf(shape.object, write.subject);
    const changed = new Map<string, Edits>();
    const passed = { onSuccess: () => this.#noteSuccess(write, owner, changed) };
    if (!shape || !owner) return passed;

    const sentById = objectsIn(write.args, shape);
    const copiesById = await this.#served.copiesOf(owner, new Set(sentById.keys()));
    const conflicts: Conflict[] = [];
    for (const [id, { values, object }] of sentById) {
      const copies = copiesById.get(id);
      const held = copies && (await readCurrent(exchange, owner, values, this.#defaultCatalog));
      if (!held) continue;
      const current = versionOf(owner.kind, held);
      const sent = object && versionOf(owner.kind, object);
      const conflict = conflictOf(owner.kind, copies, current, sent);
      if (conflict.undone.size > 0) conflicts.push({ id, ...conflict });
      const edits = sent ? differences(current.facts, sent.facts) : [];
      if (edits.length > 0)
        changed.set(
          id,
          edits.map((fact) => [fact, sent?.facts.get(fact)]),
        );
    }

    const key = keyOf(owner, write.user);
    if (conflicts.length === 0 || this.#refusals.pardons(key, conflicts)) {
      this.#refusals.settle(key, sentById.keys());
      return passed;
    }
    this.#refusals.add(key, conflicts);
    return { refused: describe(owner, shape, conflicts[0]) };
  }

  async #noteSuccess(
    { rule, changes }: Write,
    owner: Owner | undefined,
    changed: Map<string, Edits>,
  ): Promise<void> {
    const renamesTable = rule.effect === 'alterTable' && changes[0]?.kind === 'table';
    if (rule.removes || renamesTable) {
      await this.#cache.swept();
      for (const change of changes) this.#served.noteRemoved(change);
    } else if (owner) {
      this.#served.noteChanged(owner, changed);
      if (owner.kind !== 'table') return;
      // A change of columns may have cascaded to the partitions.
      const columns = changed.get(WHOLE)?.filter(([fact]) => isColumnFact(fact)) ?? [];
      if (columns.length === 0) return;
      this.#served.noteChanged({ ...owner, kind: 'partition' }, new Map([[WHOLE, columns]]));
    }
  }
}

function ownerOf(kind: ObjectKind, named: Named | undefined): Owner | undefined {
  if (named?.database === undefined) return undefined;
  const { catalog, database, table } = named;
  if (kind === 'database') return { kind, catalog, database };
  return table === undefined ? undefined : { kind, catalog, database, table };
}

function keyOf(owner: Owner, user: string | undefined): string {
  return JSON.stringify([owner, user]);
}

function objectsIn(args: Struct, shape: GuardShape): Map<string, Sent> {
  if (shape.sends === undefined) return new Map([[WHOLE, { values: [], object: undefined }]]);
  const oldValues = shape.oldValues === undefined ? [] : textListsAt(args, shape.oldValues).flat();
  return new Map(
    args.structs(shape.sends).map((object) => {
      if (shape.object !== 'partition') return [WHOLE, { values: [], object }];
      const values = oldValues.length > 0 ? oldValues : valuesOf(object);
      return [partitionId(values), { values, object }];
    }),
  );
}

function conflictOf(
  kind: ObjectKind,
  copies: readonly Copy[],
  current: Version,
  sent: Version | undefined,
): Omit<Conflict, 'id'> {
  const undone = new Map<string, string | undefined>();
  const known = [current];
  for (const copy of copies) {
    const served = versionOf(kind, copy.object);
    known.push(served);
    // Hive 4 lets a client read and send partitions without their columns.
    const bare = kind === 'partition' && ![...served.facts.keys()].some(isColumnFact);
    for (const fact of differences(served.facts, current.facts)) {
      const held = current.facts.get(fact);
      if (copy.wasSetHere(fact, held) || (bare && isColumnFact(fact))) continue;
      const putsBack = sent ? sent.facts.get(fact) === served.facts.get(fact) : fact === LOCATION;
      if (putsBack) undone.set(fact, held);
    }
  }
  const bringsCounts = [...(sent?.counts ?? [])].some(([name, value]) =>
    known.every(({ counts }) => counts.get(name) !== value),
  );
  return { undone, sent: sent?.facts ?? current.facts, bringsCounts };
}

function describe(owner: Owner, shape: GuardShape, { id, undone }: Conflict): Refused {
  const name = displayName(owner);
  const object =
    owner.kind === 'partition' ? `partition (${id}) of ${name}` : `${owner.kind} ${name}`;
  const more = undone.size - NAMED_DIFFERENCES;
  const listed =
    [...undone.keys()].slice(0, NAMED_DIFFERENCES).join(', ') +
    (more > 0 ? ` and ${more} more` : '');
  const harm = shape.sends
    ? 'this write would undo that change'
    : 'the drop may delete the wrong files';
  const message =
    `hms-cache refused to ${shape.sends ? 'alter' : 'drop'} ${object}: its ${listed} changed ` +
    `elsewhere while a cached copy was being served, and ${harm}. Nothing was overwritten. ` +
    'Run the statement again. If it was an INSERT, check first: its files may already be in place.';
  return { object, message, resultField: shape.refusal };
}
