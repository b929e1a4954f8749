export const DEFAULT_CATALOG = 'hive';

export interface DatabaseName {
  readonly catalog: string;
  readonly database: string;
}

export interface TableName extends DatabaseName {
  readonly table: string;
}

/**
 * Trims and lower-cases a name as the metastore does. Java's `trim` removes control characters and the
 * ASCII space, but no other Unicode space.
 */
export function normalize(name: string): string {
  let start = 0;
  let end = name.length;
  while (start < end && name.charCodeAt(start) <= 0x20) start++;
  while (end > start && name.charCodeAt(end - 1) <= 0x20) end--;
  return name.slice(start, end).toLowerCase();
}

/** Hive 3 and later put the catalog into the database argument: `@catalog#database`. */
export function splitCatalog(text: string): { catalog: string | undefined; database: string } {
  const mark = text.startsWith('@') ? text.indexOf('#') : -1;
  if (mark < 0) return { catalog: undefined, database: normalize(text) };
  return { catalog: normalize(text.slice(1, mark)), database: normalize(text.slice(mark + 1)) };
}

/** The reverse of `splitCatalog`. Hive 2 knows no catalogs, so the default one is never named. */
export function databaseArgument(
  { catalog, database }: DatabaseName,
  defaultCatalog: string,
): string {
  return catalog === defaultCatalog ? database : `@${catalog}#${database}`;
}

export function displayName({
  catalog,
  database,
  table,
}: DatabaseName & { table?: string }): string {
  const parts = catalog === DEFAULT_CATALOG ? [database] : [catalog, database];
  return (table === undefined ? parts : [...parts, table]).join('.');
}
