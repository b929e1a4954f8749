import type { Cache } from '../../cache/cache.js';
import type { Served } from '../../cache/history.js';
import { unpack } from '../../cache/packing.js';
import type { Change } from '../../changes/change.js';
import { METHODS } from '../../hive/methods/index.js';
import type { DatabaseName, TableName } from '../../hive/names.js';
import { valuesOf } from '../../hive/objects.js';
import { partitionId } from '../../hive/partition-names.js';
import { BARE_OBJECT } from '../../read/plans/plan.js';
import type { ObjectKind } from '../../hive/rules.js';
import { databasePath, tablePath } from '../../changes/scopes.js';
import { Pacer } from '../../runtime/pacer.js';
import type { Reply } from '../../wire/protocol.js';
import { eachStructAt } from '../../wire/result.js';
import { Struct } from '../../wire/struct.js';

/** A database, a table, or the partitions of a table. */
export type Owner =
  | (DatabaseName & { readonly kind: 'database' })
  | (TableName & { readonly kind: Exclude<ObjectKind, 'database'> });

/** A copy of an object that the proxy served in the last minute. */
export interface Copy {
  readonly object: Struct;
  /** Whether a write through the proxy, and not one made elsewhere, has since given it this value. */
  wasSetHere(fact: string, value: string | undefined): boolean;
}

/** Facts, and the values that a write gave them. */
export type Edits = readonly (readonly [fact: string, value: string | undefined])[];

/** The id of a database or table, and what stands for all partitions of one. */
export const WHOLE = '';
const REMOVED = '*';
const REMOVAL: Edits = [[REMOVED, undefined]];
const INDEX_STRIDE = 1000;

/** Finds an object's copies in the cache's history. What it notes on them goes when they go. */
export class ServedVersions {
  readonly #cache: Cache<Reply>;
  readonly #changedHere = new WeakMap<Served, Map<string, Map<string, string | undefined>>>();
  readonly #offsets = new WeakMap<Served, Promise<Map<string, number>>>();

  constructor(cache: Cache<Reply>) {
    this.#cache = cache;
  }

  /** Call it once the write's scope is invalidated: that puts the last copy into the history. */
  async copiesOf(owner: Owner, ids: ReadonlySet<string>): Promise<Map<string, Copy[]>> {
    await this.#cache.swept();
    const copies = new Map<string, Copy[]>();
    for (const served of this.#servedOf(owner)) {
      if (served.item !== WHOLE && !ids.has(served.item)) continue;
      const bytes = unpack(served);
      const offsets = await this.#offsetsIn(served, bytes, owner.kind);
      for (const id of offsets.size < ids.size ? offsets.keys() : ids) {
        const offset = offsets.get(id);
        if (offset === undefined || !ids.has(id)) continue;
        const wasSetHere = (fact: string, value: string | undefined): boolean =>
          [id, WHOLE].some((each) => {
            const facts = this.#changedHere.get(served)?.get(each);
            return (
              !!facts && (facts.has(REMOVED) || (facts.has(fact) && facts.get(fact) === value))
            );
          });
        const list = copies.get(id) ?? [];
        list.push({ object: new Struct(bytes, offset), wasSetHere });
        copies.set(id, list);
      }
    }
    return copies;
  }

  /** The facts that a write through the proxy changed, by id. */
  noteChanged(owner: Owner, factsById: ReadonlyMap<string, Edits>): void {
    if (factsById.size === 0) return;
    for (const served of this.#servedOf(owner)) {
      const ids = served.item === WHOLE ? factsById.keys() : [served.item, WHOLE];
      for (const id of ids) this.#note(served, id, factsById.get(id) ?? []);
    }
  }

  /** Whatever takes the place of a dropped or renamed object owes nothing to its old copies. */
  noteRemoved(change: Change): void {
    const all = (ids: readonly string[]): Map<string, Edits> =>
      new Map(ids.map((id) => [id, REMOVAL]));
    if (change.kind === 'database') {
      const copies = this.#cache.servedUnder(['data', change.catalog, change.database]);
      for (const served of copies) this.#note(served, WHOLE, REMOVAL);
    } else if (change.kind === 'table') {
      this.noteChanged({ ...change, kind: 'table' }, all([WHOLE]));
      this.noteChanged({ ...change, kind: 'partition' }, all([WHOLE]));
    } else if (change.kind === 'partitions') {
      this.noteChanged({ ...change, kind: 'partition' }, all(change.ids ?? []));
    }
  }

  #note(served: Served, id: string, facts: Edits): void {
    if (facts.length === 0) return;
    const byId =
      this.#changedHere.get(served) ?? new Map<string, Map<string, string | undefined>>();
    byId.set(id, new Map([...(byId.get(id) ?? []), ...facts]));
    this.#changedHere.set(served, byId);
  }

  #servedOf(owner: Owner): Served[] {
    if (owner.kind === 'database') return this.#cache.servedBefore(databasePath(owner, 'database'));
    const sections =
      owner.kind === 'table' ? (['table'] as const) : (['partitions', 'partitionLists'] as const);
    return sections.flatMap((section) => this.#cache.servedBefore(tablePath(owner, section)));
  }

  /** Kept for listings, because a job may alter their partitions one by one. */
  #offsetsIn(served: Served, bytes: Buffer, kind: ObjectKind): Promise<Map<string, number>> {
    const offsets = this.#offsets.get(served) ?? indexObjects(bytes, served.label, kind);
    if (kind === 'partition' && served.item === WHOLE) this.#offsets.set(served, offsets);
    return offsets;
  }
}

async function indexObjects(
  bytes: Buffer,
  label: string,
  kind: ObjectKind,
): Promise<Map<string, number>> {
  const rule = METHODS.get(label);
  const path = label !== BARE_OBJECT && rule?.kind === 'read' ? (rule.shows?.at ?? '') : '';
  const offsets = new Map<string, number>();
  const pacer = new Pacer(INDEX_STRIDE);
  for (const object of eachStructAt(bytes, path)) {
    offsets.set(kind === 'partition' ? partitionId(valuesOf(object)) : WHOLE, object.start);
    if (pacer.due()) await pacer.pause();
  }
  return offsets;
}
