import type { Path, Scope } from '../cache/types.js';
import { databasePath, TABLE_LISTS, tablePath } from '../changes/scopes.js';
import type { DatabaseName, TableName } from '../hive/names.js';
import { unescapeValue } from '../hive/partition-names.js';
import { encodeText } from '../wire/splice.js';

/* What "not found" shows to be out of date. The "not found" entries themselves stay. */

const whole = (...paths: Path[]): Scope[] => paths.map((path) => ({ path }));
const found = (path: Path): Scope => ({ path, where: () => true });

function naming(name: string, ...paths: Path[]): Scope[] {
  const encoded = encodeText(name);
  return paths.map((path) => ({ path, where: (bytes) => bytes.includes(encoded) }));
}

export function databaseGone(name: DatabaseName): Scope[] {
  return [
    found(databasePath(name, 'database')),
    ...whole(['data', name.catalog, name.database, 'tables']),
    ...whole(databasePath(name, 'tableNames'), databasePath(name, 'tableDetails')),
    ...naming(name.database, ['databaseLists'], TABLE_LISTS),
  ];
}

export function tableGone(name: TableName): Scope[] {
  const listings = [databasePath(name, 'tableNames'), databasePath(name, 'tableDetails')];
  return [
    found(tablePath(name, 'table')),
    found(tablePath(name, 'partitionLists')),
    ...whole(tablePath(name, 'tableStatistics'), tablePath(name, 'partitionStatistics')),
    ...whole(tablePath(name, 'partitions')),
    ...naming(name.table, ...listings, TABLE_LISTS),
  ];
}

/** Past this, searching the listings would cost more than loading them again. */
const MAX_SEARCHED_PARTITIONS = 8;

export function partitionsGone(name: TableName, ids: readonly string[]): Scope[] {
  // A listing holds either escaped names or plain values.
  const mentions = (bytes: Buffer, id: string): boolean =>
    id.split('/').every((value) => {
      return bytes.includes(`=${value}`) || bytes.includes(encodeText(unescapeValue(value)));
    });
  const where = (bytes: Buffer): boolean =>
    ids.length > MAX_SEARCHED_PARTITIONS || ids.some((id) => mentions(bytes, id));
  return [
    { path: tablePath(name, 'partitionLists'), where },
    { path: tablePath(name, 'partitionStatistics'), items: ids },
  ];
}
