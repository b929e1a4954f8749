import { Type } from '../wire/protocol.js';
import type { Call } from '../wire/protocol.js';
import { Struct, textOf } from '../wire/struct.js';
import { displayName, normalize } from './names.js';
import type { DatabaseName } from './names.js';
import type { Rule, Target } from './rules.js';
import { MAX_NAME_BYTES, nameIn, namesIn } from './targets.js';

export type NamedObject = DatabaseName & { readonly table?: string };

const MAX_OBJECTS = 1000;
/** Hive's names have at most 256 characters each. */
const MAX_LENGTH = 800;

/** The databases, tables and functions that a call names. A function stands in the place of a table. */
export function namedIn({ body }: Call, rule: Rule, defaultCatalog: string): NamedObject[] {
  if (rule.kind === 'read' && rule.target)
    return namesAt(new Struct(body), rule.target, defaultCatalog, rule.batch?.tables);
  if (rule.kind !== 'write') return [];
  const args = new Struct(body);
  return rule.targets.flatMap((target) => namesAt(args, target, defaultCatalog));
}

/** The same as text, or the owner of the token that the call asks for. */
export function objectsOf(call: Call, rule: Rule, defaultCatalog: string): string[] {
  const names =
    rule.kind === 'pass' && rule.token?.action === 'issue'
      ? [nameIn(new Struct(call.body), rule.token.argument) ?? '']
      : namedIn(call, rule, defaultCatalog).map(displayName);
  return [...new Set(names.map((name) => name.slice(0, MAX_LENGTH)))];
}

function namesAt(
  args: Struct,
  target: Target,
  defaultCatalog: string,
  list?: number,
): NamedObject[] {
  return args.structs(target.within, MAX_OBJECTS).flatMap((subject) => {
    const { catalog, database, table } = namesIn(subject, target, defaultCatalog);
    if (database === undefined) return [];
    const listed = list === undefined ? [] : tablesIn(subject, list);
    const tables = listed.length > 0 ? listed : [table ?? nameIn(subject, target.function)];
    return tables.map((each) => ({ catalog, database, table: each }));
  });
}

function tablesIn(subject: Struct, list: number): string[] {
  return subject
    .select(`${list}[]`, MAX_OBJECTS)
    .filter(({ type, start, end }) => type === Type.STRING && end - start <= MAX_NAME_BYTES)
    .map((value) => normalize(textOf(subject.bytes, value)));
}
