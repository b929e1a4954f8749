import { Type } from '../wire/protocol.js';
import { elementsOf, textOf } from '../wire/struct.js';
import type { FieldPath, Struct } from '../wire/struct.js';
import { normalize, splitCatalog } from './names.js';
import type { Target } from './rules.js';

/** The names that one struct of a call gives, normalised. */
export interface Named {
  readonly catalog: string;
  readonly database: string | undefined;
  readonly table: string | undefined;
}

export function namesIn(struct: Struct, target: Target, defaultCatalog: string): Named {
  const text = struct.text(target.database);
  const split = text === undefined ? undefined : splitCatalog(text);
  const catalog = split?.catalog ?? normalize(struct.text(target.catalog) ?? '');
  const table = struct.text(target.table);
  return {
    catalog: catalog || defaultCatalog,
    database: split?.database,
    table: table === undefined ? undefined : normalize(table),
  };
}

/** Each list of strings that the path leads to. */
export function textListsAt(struct: Struct, path: FieldPath): string[][] {
  const { bytes } = struct;
  return struct
    .select(path)
    .filter(({ type, start }) => type === Type.LIST && bytes[start] === Type.STRING)
    .map((list) => elementsOf(bytes, list).map((value) => textOf(bytes, value)));
}
