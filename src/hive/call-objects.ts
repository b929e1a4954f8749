import { Type } from '../wire/protocol.js';
import type { Call } from '../wire/protocol.js';
import { Struct, textOf } from '../wire/struct.js';
import { displayName, normalize } from './names.js';
import type { Rule, Target } from './rules.js';
import { MAX_NAME_BYTES, nameIn, namesIn } from './targets.js';

const MAX_OBJECTS = 1000;
/** Hive's names have at most 256 characters each. */
const MAX_LENGTH = 800;

/** The databases, tables and functions that a call names, or the owner of the token that it asks for. */
export function objectsOf({ body }: Call, rule: Rule, defaultCatalog: string): string[] {
  const args = new Struct(body);
  let names: (string | undefined)[] = [];
  if (rule.kind === 'pass' && rule.token?.action === 'issue')
    names = [nameIn(args, rule.token.argument)];
  else if (rule.kind === 'read' && rule.target)
    names = namesAt(args, rule.target, defaultCatalog, rule.batch?.tables);
  else if (rule.kind === 'write')
    names = rule.targets.flatMap((target) => namesAt(args, target, defaultCatalog));
  return [...new Set(names.flatMap((name) => name?.slice(0, MAX_LENGTH) ?? []))];
}

function namesAt(args: Struct, target: Target, defaultCatalog: string, list?: number): string[] {
  return args.structs(target.within, MAX_OBJECTS).flatMap((subject) => {
    const { catalog, database, table } = namesIn(subject, target, defaultCatalog);
    if (database === undefined) return [];
    const listed = list === undefined ? [] : tablesIn(subject, list);
    const tables = listed.length > 0 ? listed : [table ?? nameIn(subject, target.function)];
    return tables.map((each) => displayName({ catalog, database, table: each }));
  });
}

function tablesIn(subject: Struct, list: number): string[] {
  return subject
    .select(`${list}[]`, MAX_OBJECTS)
    .filter(({ type, start, end }) => type === Type.STRING && end - start <= MAX_NAME_BYTES)
    .map((value) => normalize(textOf(subject.bytes, value)));
}
