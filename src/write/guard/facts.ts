import { COLUMN, DATABASE, PARTITION, SERDE, STORAGE, TABLE } from '../../hive/objects.js';
import type { ObjectKind } from '../../hive/rules.js';
import type { Struct } from '../../wire/struct.js';

/** What a write must not undo, by a name that a message can show. Empty counts as absent. */
export type Facts = ReadonlyMap<string, string>;

export interface Version {
  readonly facts: Facts;
  /** Row, file and byte counts. They never cause a refusal. */
  readonly counts: Facts;
}

export const LOCATION = 'location';

const COUNTS =
  /^(numRows|numFiles|totalSize|rawDataSize|spark\.sql\.statistics\.(numRows|totalSize))$/;

/** Statistics, timestamps, and the marks that engines leave on whatever they write. */
const VOLATILE = new RegExp(
  [
    '^(numFilesErasureCoded|numPartitions|COLUMN_STATS_ACCURATE|DO_NOT_UPDATE_STATS)$',
    '^(transient_lastDdlTime|last_modified_by|last_modified_time)$',
    '^(presto|trino)_(query_id|version)$',
    '^(STATS_GENERATED|spark\\.sql\\.statistics\\.|impala\\.events\\.|impala_intermediate_stats)',
    '^impala\\.lastComputeStatsTime$',
  ].join('|'),
);

export function isColumnFact(name: string): boolean {
  return name.startsWith('column ') || name.startsWith('comment of column ');
}

export function versionOf(kind: ObjectKind, object: Struct): Version {
  const facts = new Map<string, string>();
  const counts = new Map<string, string>();
  const note = (name: string, value: string | undefined): void => {
    if (value) facts.set(name, value);
  };
  const noteParameters = (label: string, owner: Struct | undefined, id: number): void => {
    for (const [key, value] of owner?.textMap(id) ?? []) {
      if (COUNTS.test(key)) counts.set(key, value);
      // The prefix keeps a parameter with an empty value apart from an absent one.
      else if (!VOLATILE.test(key)) note(`${label} ${JSON.stringify(key)}`, `=${value}`);
    }
  };
  const noteColumns = (label: string, owner: Struct | undefined, id: number): void => {
    for (const column of owner?.structs(`${id}[]`) ?? []) {
      const name = `${label} ${JSON.stringify(column.text(COLUMN.name)?.toLowerCase() ?? '')}`;
      note(name, column.text(COLUMN.type)?.toLowerCase());
      note(`comment of ${name}`, column.text(COLUMN.comment));
    }
  };

  if (kind === 'database') {
    note('description', object.text(DATABASE.description));
    note(LOCATION, object.text(DATABASE.location));
    note('managed location', object.text(DATABASE.managedLocation));
    note('owner', object.text(DATABASE.owner));
    noteParameters('parameter', object, DATABASE.parameters);
    return { facts, counts };
  }

  const fields = kind === 'table' ? TABLE : PARTITION;
  const storage = object.struct(fields.storage);
  const serde = storage?.struct(STORAGE.serde);
  noteColumns('column', storage, STORAGE.columns);
  note(LOCATION, storage?.text(STORAGE.location));
  note('input format', storage?.text(STORAGE.inputFormat));
  note('output format', storage?.text(STORAGE.outputFormat));
  note('serde', serde?.text(SERDE.library));
  const bucketColumns = storage?.texts(`${STORAGE.bucketColumns}[]`) ?? [];
  if (bucketColumns.length > 0) {
    note('bucketing', JSON.stringify([storage?.int32(STORAGE.buckets), bucketColumns]));
  }
  noteParameters('serde parameter', serde, SERDE.parameters);
  noteParameters('storage parameter', storage, STORAGE.parameters);
  noteParameters('parameter', object, fields.parameters);
  if (kind === 'table') {
    noteColumns('partition column', object, TABLE.partitionKeys);
    note('owner', object.text(TABLE.owner));
    note('table type', object.text(TABLE.type));
    note('view text', object.text(TABLE.viewText));
  }
  return { facts, counts };
}

export function differences(a: Facts, b: Facts): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].filter((name) => a.get(name) !== b.get(name));
}
