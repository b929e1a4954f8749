import { PARTITION, TABLE } from '../../hive/objects.js';
import type { ObjectKind } from '../../hive/rules.js';
import { Type } from '../../wire/protocol.js';
import { containerHead, fieldHead, STOP } from '../../wire/splice.js';
import { entriesOf, textOf } from '../../wire/struct.js';
import type { Struct } from '../../wire/struct.js';
import { differences } from './differences.js';
import type { Difference } from './differences.js';
import { COUNTS, isVolatileParameter, SPARK_SCHEMA, VOLATILE_FIELDS } from './version.js';
import type { Version } from './version.js';

/*
 * An INSERT moves its files first, and then sends the table back with new statistics. If it read a
 * stale copy, refusing it leaves the rows in place under an error, and a retry adds them again. So
 * where the outside change cannot affect those files, the guard sends the current version with the
 * client's statistics in place of what the client sent.
 */

/** Parameters that have no effect on how a table's files are read. */
const UNREAD_PARAMETERS = ['comment', 'spark.sql.create.version'];

/** Whether the difference leaves the meaning and the fate of existing files as they were. */
export function isHarmless({ path, kind }: Difference): boolean {
  const [label, key, ...below] = path;
  if (label === 'owner' || label === 'owner type' || label === 'description') return true;
  if (label === 'column' && kind === 'added') return true;
  if (label === 'column' || label === 'partition column') return below[0] === 'comment';
  if (label !== 'parameter') return false;
  if (UNREAD_PARAMETERS.includes(key)) return true;
  return key.startsWith(SPARK_SCHEMA) && (kind === 'added' || below.at(-1) === 'comment');
}

/** Whether files that were written for the served version mean the same under the current one. */
export function keepsMeaningOfFiles(served: Version, current: Version): boolean {
  const columnsOf = (version: Version): string[] => {
    const columns = version.get('column');
    return typeof columns === 'object' ? [...columns.keys()] : [];
  };
  const columns = columnsOf(current);
  const addedAtEnd = columnsOf(served).every((name, position) => name === columns[position]);
  return addedAtEnd && differences(served, current).every(isHarmless);
}

/** Whether the client changed nothing but volatile fields. An old client drops fields that it does not know. */
export function changesOnlyStatistics(served: Version, sent: Version): boolean {
  return differences(served, sent).every(
    ({ path, kind }) =>
      kind === 'removed' && path.length === 1 && /^(catalog|owner type|field .*)$/.test(path[0]),
  );
}

/**
 * Whether the client sends a row, file or byte count of its own. One that has also changed
 * elsewhere proves nothing, because the client may have read it from a version in between.
 */
export function bringsOwnCounts(
  kind: ObjectKind,
  served: Struct,
  current: Struct,
  sent: Struct,
): boolean {
  const [before, now, next] = [served, current, sent].map((each) =>
    each.textMap(parametersField(kind)),
  );
  return [...next].some(
    ([key, value]) =>
      COUNTS.test(key) && value !== before.get(key) && before.get(key) === now.get(key),
  );
}

/** The bytes of the current version, with the volatile fields and parameters that the client sent. */
export function withStatisticsOf(kind: ObjectKind, current: Struct, sent: Struct): Buffer {
  const id = parametersField(kind);
  const fieldsOf = ({ bytes, fields }: Struct, volatile: boolean): Buffer[] =>
    fields
      .filter((field) => field.id !== id && VOLATILE_FIELDS[kind].includes(field.id) === volatile)
      .flatMap((field) => [
        fieldHead(field.type, field.id),
        bytes.subarray(field.start, field.end),
      ]);
  const parametersOf = (object: Struct, volatile: boolean): Buffer[] =>
    entriesOf(object.bytes, object.field(id, Type.MAP))
      .filter(([key]) => isVolatileParameter(textOf(object.bytes, key)) === volatile)
      .map(([key, value]) => object.bytes.subarray(key.start, value.end));

  const parameters = [...parametersOf(current, false), ...parametersOf(sent, true)];
  return Buffer.concat([
    ...fieldsOf(current, false),
    ...fieldsOf(sent, true),
    fieldHead(Type.MAP, id),
    containerHead([Type.STRING, Type.STRING], parameters.length),
    ...parameters,
    STOP,
  ]);
}

function parametersField(kind: ObjectKind): number {
  return kind === 'table' ? TABLE.parameters : PARTITION.parameters;
}
