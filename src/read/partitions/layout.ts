import type { Cache } from '../../cache/cache.js';
import { tablePath } from '../../changes/scopes.js';
import { objectsAt } from '../../hive/methods/index.js';
import type { TableName } from '../../hive/names.js';
import { COLUMN, partitionColumnsOf, SERDE, STORAGE, TABLE } from '../../hive/objects.js';
import type { Reply } from '../../wire/protocol.js';
import { firstStructAt } from '../../wire/result.js';
import type { Struct } from '../../wire/struct.js';

/** A table's partition columns, and the type of each. */
export interface Layout {
  readonly columns: readonly string[];
  readonly types: readonly string[];
}

const layouts = new WeakMap<Buffer, Layout | undefined>();

/**
 * Takes the layout from whichever copy of the table is cached, since engines read a table before its
 * partitions. Undefined if there is none, or if the table's partitions differ with how they are read.
 */
export function cachedLayout(
  cache: Cache<Reply>,
  name: TableName,
  maxAge?: number,
): Layout | undefined {
  const peeked = cache.peekTracked(tablePath(name, 'table'), maxAge);
  if (!peeked) return undefined;
  const { bytes, stamp } = peeked;
  if (!layouts.has(bytes)) {
    const table = firstStructAt(bytes, objectsAt(stamp.tracking?.label ?? ''));
    layouts.set(bytes, table && layoutOf(table));
  }
  return layouts.get(bytes);
}

function layoutOf(table: Struct): Layout | undefined {
  const columns = partitionColumnsOf(table);
  const types = table.texts(`${TABLE.partitionKeys}[].${COLUMN.type}`);
  const privileges = table.textMap(TABLE.parameters).get('PARTITION_LEVEL_PRIVILEGE');
  const serde = table.struct(TABLE.storage)?.struct(STORAGE.serde);
  const isPlain =
    columns.length > 0 &&
    columns.length === types.length &&
    columns.every((column) => /^\w+$/.test(column)) &&
    privileges?.toLowerCase() !== 'true' &&
    // A read by name leaves out a serde's description and classes, and other reads show them.
    !serde?.fields.some(({ id }) => id > SERDE.parameters);
  return isPlain ? { columns, types } : undefined;
}
