import { Type } from '../wire/protocol.js';
import type { Call } from '../wire/protocol.js';
import { Struct } from '../wire/struct.js';
import type { TableName } from './names.js';
import type { ReadRule } from './rules.js';
import { namesIn } from './targets.js';
import type { Named } from './targets.js';

/** A read call, with its arguments opened once. */
export interface ReadCall {
  readonly method: string;
  readonly rule: ReadRule;
  readonly args: Struct;
  /** The struct that names the object, and what it names. */
  readonly subject: Struct | undefined;
  readonly named: Named | undefined;
}

export function openRead({ name, body }: Call, rule: ReadRule, defaultCatalog: string): ReadCall {
  const args = new Struct(body);
  const { target } = rule;
  const subject = target && (target.within ? args.struct(Number(target.within)) : args);
  const named = target && subject && namesIn(subject, target, defaultCatalog);
  return { method: name, rule, args, subject, named };
}

/** Whether some Hive version changes the answer without writing an event. */
export function isUnlogged({ rule, subject }: ReadCall): boolean {
  if (rule.unlogged) return true;
  return rule.withStatistics !== undefined && !!subject && isSet(subject, rule.withStatistics);
}

/** Whether the call sets an option that ties its answer to a transaction, storage or a projection. */
export function hasUncachedOption({ rule, subject }: ReadCall): boolean {
  return !!subject && !!rule.uncachedWith?.some((id) => isSet(subject, id));
}

/**
 * The table of a call that gives nothing but its name, spelled as the metastore stores it, and the
 * fields in `expected`. Every way of reading such a table's partitions gives the same objects.
 */
export function plainlyNamedTable(
  { rule: { target, irrelevant = [] }, subject, named }: ReadCall,
  expected: readonly (number | undefined)[],
): TableName | undefined {
  if (!target || !subject || !named) return undefined;
  const { catalog, database = '', table = '' } = named;
  const spellings =
    target.catalog === undefined ? [database, `@${catalog}#${database}`] : [database];
  const known = [target.catalog, target.database, target.table, ...irrelevant, ...expected];
  const isPlain =
    [catalog, database, table].every((name) => /^\w+$/.test(name)) &&
    (subject.text(target.catalog) ?? catalog) === catalog &&
    spellings.includes(subject.text(target.database) ?? '') &&
    subject.text(target.table) === table &&
    subject.fields.every(({ id }) => known.includes(id) || !isSet(subject, id));
  return isPlain ? { catalog, database, table } : undefined;
}

/** Hive 4's client sends an option that is off as false or as an empty string. */
function isSet(struct: Struct, id: number): boolean {
  const field = struct.field(id);
  if (field?.type === Type.BOOL) return struct.bytes[field.start] !== 0;
  return field !== undefined && struct.text(id) !== '';
}
