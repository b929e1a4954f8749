/**
 * Calls name a partition by its values or by a name such as `day=1/hour=2`. Both lead to one id:
 * the escaped values with slashes between, `1/2`.
 */

export const DEFAULT_PARTITION = '__HIVE_DEFAULT_PARTITION__';
// eslint-disable-next-line no-control-regex -- Hive escapes control characters.
const ESCAPED = /[\x00-\x1f\x7f"#%'*/:=?\\[\]^{]/g;

export function escapeValue(value: string): string {
  if (value === '') return DEFAULT_PARTITION;
  return value.replace(ESCAPED, (character) => {
    return `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`;
  });
}

export function unescapeValue(text: string): string {
  if (!text.includes('%')) return text;
  return text.replace(/%([0-9a-f]{2})/gi, (_, hex: string) =>
    String.fromCharCode(parseInt(hex, 16)),
  );
}

/** Derby and MySQL ignore trailing spaces when they compare, so `a ` shares the scope of `a`. */
export function partitionId(values: readonly string[]): string {
  return values.map((value) => escapeValue(withoutTrailingSpaces(value))).join('/');
}

/** PostgreSQL does tell `a ` from `a`, so only this id tells all partitions apart. */
export function exactPartitionId(values: readonly string[]): string {
  return values.map(escapeValue).join('/');
}

/** The `partitionId` of the partition with this exact id. */
export function sharedId(exactId: string): string {
  return exactId.includes(' ') ? partitionId(exactId.split('/').map(unescapeValue)) : exactId;
}

function withoutTrailingSpaces(value: string): string {
  let end = value.length;
  while (value[end - 1] === ' ') end--;
  return value.slice(0, end);
}

export interface PartitionSpec {
  readonly columns: readonly string[];
  readonly values: readonly string[];
}

export function parsePartitionName(name: string): PartitionSpec | undefined {
  const columns: string[] = [];
  const values: string[] = [];
  for (const pair of name.split('/')) {
    const equals = pair.indexOf('=');
    if (equals <= 0) return undefined;
    columns.push(unescapeValue(pair.slice(0, equals)).toLowerCase());
    values.push(unescapeValue(pair.slice(equals + 1)));
  }
  return { columns, values };
}

export function partitionName({ columns, values }: PartitionSpec): string {
  return columns.map((column, at) => `${escapeValue(column)}=${escapeValue(values[at])}`).join('/');
}

/** Characters that stay as they are, and the escapes that Hive writes. */
const CANONICAL_VALUE = String.raw`(?:[^\x00-\x1f\x7f"#%'*/:=?\\[\]^{\ufffd]|%(?:[01][0-9A-F]|7[BF]|2[2357AF]|3[ADF]|5[B-E]))+(?<! )`;
const MAX_PATTERNS = 256;
const MAX_NAME_LENGTH = 4000;
const patterns = new Map<string, RegExp>();

/**
 * The ids of names that all have the same columns and are spelled exactly as Hive would spell
 * them. What a server makes of any other spelling varies with the call and with its database.
 */
export function canonicalIds(
  names: readonly string[],
): { columns: readonly string[]; ids: string[] } | undefined {
  if (names.some((name) => name.length > MAX_NAME_LENGTH)) return undefined;
  const columns = parsePartitionName(names[0])?.columns;
  if (!columns) return undefined;
  const pattern = patternFor(columns);
  const ids: string[] = [];
  for (const name of names) {
    const match = pattern.exec(name);
    if (!match) return undefined;
    ids.push(match.length === 2 ? match[1] : match.slice(1).join('/'));
  }
  return { columns, ids };
}

function patternFor(columns: readonly string[]): RegExp {
  const literal = (column: string): string => escapeValue(column).replace(/[$()+.|}]/g, '\\$&');
  const key = columns.map(literal).join('/');
  let pattern = patterns.get(key);
  if (!pattern) {
    if (patterns.size >= MAX_PATTERNS) patterns.clear();
    const pairs = columns.map((column) => `${literal(column)}=(${CANONICAL_VALUE})`);
    pattern = new RegExp(`^${pairs.join('/')}$`);
    patterns.set(key, pattern);
  }
  return pattern;
}
