import type { Struct } from '../wire/struct.js';
import { textListsAt } from './targets.js';

/* Field ids of Hive's structs. They are the same in every version. */

export const TABLE = {
  name: 1,
  owner: 3,
  storage: 7,
  partitionKeys: 8,
  parameters: 9,
  viewText: 10,
  type: 12,
} as const;

export const PARTITION = { values: 1, storage: 6, parameters: 7, privileges: 8 } as const;

export const DATABASE = {
  description: 2,
  location: 3,
  parameters: 4,
  owner: 6,
  managedLocation: 10,
} as const;

export const STORAGE = {
  columns: 1,
  location: 2,
  inputFormat: 3,
  outputFormat: 4,
  buckets: 6,
  serde: 7,
  bucketColumns: 8,
  parameters: 10,
} as const;

export const SERDE = { library: 2, parameters: 3 } as const;

export const COLUMN = { name: 1, type: 2, comment: 3 } as const;

/** An Iceberg commit compares and swaps on this object, so a stale copy would lose a commit. */
export function holdsCommitPointer(table: Struct): boolean {
  const parameters = table.textMap(TABLE.parameters);
  const type = parameters.get('table_type')?.trim().toLowerCase();
  return parameters.has('metadata_location') || type?.startsWith('iceberg') === true;
}

export function partitionColumnsOf(table: Struct): string[] {
  const names = table.texts(`${TABLE.partitionKeys}[].${COLUMN.name}`);
  return names.map((name) => name.toLowerCase());
}

export function valuesOf(partition: Struct): string[] {
  return textListsAt(partition, String(PARTITION.values))[0] ?? [];
}
