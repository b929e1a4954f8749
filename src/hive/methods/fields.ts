import type { FieldPath } from '../../wire/struct.js';
import type { Rule, Target } from '../rules.js';

/*
 * The method table names fields as Hive's Thrift service names them, and `field-ids.ts` gives
 * their ids. After adding a method or a name, run `npm run generate`, which looks the ids up in
 * Hive's own jars.
 *
 * A path has dots between its names, and `[]` steps into each element of a list. Case and
 * underscores do not count, because Hive spells one name in several ways. The type of a field, such
 * as `MetaException`, can stand for its name.
 */

/** Turns a path of names, which starts with `args` or `result`, into a path of ids. */
export type FieldLookup = (method: string, path: string) => FieldPath;

/** Where a call names its object. The other paths start from the struct at `within`. */
export interface Names {
  readonly within?: string;
  readonly catalog?: string;
  readonly database: string;
  readonly table?: string;
  readonly function?: string;
  /** Lists of partition values. */
  readonly values?: readonly string[];
  /** Partition names. */
  readonly names?: string;
}

/** One line of the method table, which gives the same rule to each of its methods. */
export type Row = (lookup: FieldLookup) => [method: string, rule: Rule][];

/** `methods` are separated by white space. */
export function row(methods: string, ruleOf: (fields: MethodFields) => Rule): Row {
  return (lookup) =>
    methods
      .trim()
      .split(/\s+/)
      .map((method) => [method, ruleOf(new MethodFields(method, lookup))]);
}

export class MethodFields {
  readonly #method: string;
  readonly #lookup: FieldLookup;

  constructor(method: string, lookup: FieldLookup) {
    this.#method = method;
    this.#lookup = lookup;
  }

  inResult(path: string): FieldPath {
    return this.#lookup(this.#method, `result.${path}`);
  }

  /** With `within`, both the path and the result start from that struct. */
  inArguments(path: string, within = ''): FieldPath {
    if (!within) return path && this.#lookup(this.#method, `args.${path}`);
    return this.inArguments(`${within}.${path}`).slice(this.inArguments(within).length + 1);
  }

  /** The id of a field of the struct at `within`. */
  id(name: string | undefined, within?: string): number | undefined {
    return name === undefined ? undefined : Number(this.inArguments(name, within));
  }

  target({ within = '', values, names, ...fields }: Names): Target {
    return {
      within: this.inArguments(within),
      catalog: this.id(fields.catalog, within),
      database: Number(this.inArguments(fields.database, within)),
      table: this.id(fields.table, within),
      function: this.id(fields.function, within),
      values: values?.map((path) => this.inArguments(path, within)),
      names: names && this.inArguments(names, within),
    };
  }
}

/* How most calls name their object. */

export const DATABASE_ARGUMENT: Names = { database: 'dbName' };
export const TABLE_ARGUMENTS: Names = { database: 'dbName', table: 'tblName' };

export function tableRequest(within: string, more?: Partial<Names>): Names {
  return { within, catalog: 'catName', ...TABLE_ARGUMENTS, ...more };
}
