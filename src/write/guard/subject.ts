import type { Change } from '../../changes/change.js';
import { CONTEXT, functionId, objectId } from '../../hive/objects.js';
import { partitionId } from '../../hive/partition-names.js';
import type { GuardShape, ObjectKind } from '../../hive/rules.js';
import { namesIn, textListsAt } from '../../hive/targets.js';
import type { Named } from '../../hive/targets.js';
import { Type } from '../../wire/protocol.js';
import { Struct } from '../../wire/struct.js';
import type { Write } from './guard.js';
import type { Owner } from './ledger.js';

/** What a guarded write acts on. Objects are known by the ids of `objectId`. */
export interface Subject {
  readonly owner: Owner;
  /** Undefined if the call does not give the ids with certainty. */
  readonly ids: ReadonlySet<string> | undefined;
  readonly concerns: (id: string) => boolean;
  /** What the call sends for each id. Undefined for a drop. */
  readonly sent: ReadonlyMap<string, readonly Struct[]> | undefined;
}

/** Undefined if the call leaves out a name. The metastore will then reject it. */
export function subjectOf(
  { rule, args, changes }: Write,
  shape: GuardShape,
  defaultCatalog: string,
): Subject | undefined {
  const [target] = rule.targets;
  const [struct] = args.structs(target.within);
  const owner = struct && ownerOf(shape.object, namesIn(struct, target, defaultCatalog));
  if (!owner) return undefined;
  if (shape.sends === undefined) return { owner, sent: undefined, ...droppedBy(changes, owner) };

  // After a rename the object carries its new name, and the call gives the old one.
  const oldValues = shape.oldValues === undefined ? [] : textListsAt(args, shape.oldValues).flat();
  const idOf = (object: Struct): string => {
    if (owner.kind === 'function') return functionId(owner.database, struct.text(target.function));
    return oldValues.length > 0 ? partitionId(oldValues) : objectId(owner.kind, object);
  };
  const sent = new Map<string, Struct[]>();
  for (const object of args.structs(shape.sends)) {
    const id = idOf(object);
    sent.set(id, [...(sent.get(id) ?? []), object]);
  }
  return { owner, sent, ids: new Set(sent.keys()), concerns: (id) => sent.has(id) };
}

function ownerOf(kind: ObjectKind, { catalog, database, table }: Named): Owner | undefined {
  if (database === undefined) return undefined;
  if (kind === 'database' || kind === 'function') return { kind, catalog, database };
  return table === undefined ? undefined : { kind, catalog, database, table };
}

function droppedBy([change]: readonly Change[], owner: Owner): Pick<Subject, 'ids' | 'concerns'> {
  const named = owner.kind === 'partition' && change.kind === 'partitions' ? change : undefined;
  if (!named?.ids) return { ids: undefined, concerns: () => true };
  if ((named.columns?.length ?? 1) === 1) return { ids: new Set(named.ids), concerns: () => true };
  // The name of a partition may have its columns in any order.
  const unordered = (id: string): string => id.split('/').sort().join('/');
  const wanted = new Set(named.ids.map(unordered));
  return { ids: undefined, concerns: (id) => wanted.has(unordered(id)) };
}

/** The listing of all functions also holds those of other databases. */
export function belongsTo(owner: Owner, id: string): boolean {
  return owner.kind !== 'function' || id.startsWith(functionId(owner.database, ''));
}

/** Whether the write changes or removes objects that it does not name. */
export function hasBystanders({ rule, args, changes }: Write): boolean {
  const renamesTable = rule.effect === 'alterTable' && changes[0]?.kind === 'table';
  if (rule.rewrites || renamesTable) return true;
  const [option] = rule.guard?.cascade ? args.select(rule.guard.cascade) : [];
  if (option?.type === Type.BOOL) return args.bytes[option.start] !== 0;
  if (option?.type !== Type.STRUCT) return false;
  return new Struct(args.bytes, option.start).textMap(CONTEXT.properties).get('CASCADE') === 'true';
}
