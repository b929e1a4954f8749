import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { partitionsChange } from './change.js';
import type { Change } from './change.js';
import { normalize } from '../hive/names.js';
import type { TableName } from '../hive/names.js';
import type { PartitionSpec } from '../hive/partition-names.js';

export interface LogEvent {
  readonly type?: string | null;
  readonly catalog?: string | null;
  readonly database?: string | null;
  readonly table?: string | null;
  readonly message?: string | null;
  readonly format?: string | null;
}

export interface EventOptions {
  readonly defaultCatalog: string;
  /** Whether an unreadable ALTER_TABLE is taken for a rename from anywhere in its catalog. */
  readonly strict: boolean;
}

/** Parsing more would hold up hits. A larger message counts as unreadable. */
const MAX_MESSAGE_BYTES = 8 << 20;

const CONSTRAINT_EVENT = /^(ADD_(PRIMARYKEY|FOREIGNKEY|\w+CONSTRAINT)|DROP_CONSTRAINT)$/;

/** Turns an event into what it makes out of date. Its contents are never applied. Never rejects. */
export async function changesOf(
  event: LogEvent,
  options: EventOptions,
): Promise<readonly Change[]> {
  const type = event.type ?? '';
  const catalog = normalize(event.catalog ?? '') || options.defaultCatalog;
  const database = normalize(event.database ?? '');
  const table = normalize(event.table ?? '');

  if (type === 'OPEN_TXN' || type === 'ABORT_TXN') return [];
  if (type === 'COMMIT_TXN') {
    return [{ kind: 'commit', transactions: numbers([member(await readBody(event), 'txnid')]) }];
  }
  if (CONSTRAINT_EVENT.test(type)) return [{ kind: 'constraints' }];
  if (!database) return event.catalog ? [{ kind: 'catalog', catalog }] : [];
  if (type.endsWith('_FUNCTION')) return [{ kind: 'functions', catalog, database }];
  if (type === 'ALTER_DATABASE') return [{ kind: 'databaseObject', catalog, database }];
  if (!table) return [{ kind: 'database', catalog, database }];

  const name: TableName = { catalog, database, table };
  switch (type) {
    case 'ALTER_TABLE':
      return alteredTable(name, await readBody(event), options.strict);
    case 'UPDATE_TBL_COL_STAT_EVENT':
    case 'DELETE_TBL_COL_STAT_EVENT':
      return [{ kind: 'tableObject', ...name }];
    case 'ADD_PARTITION':
    case 'DROP_PARTITION':
    case 'ALTER_PARTITIONS':
      return [
        partitionsChange(name, list(member(await readBody(event), 'partitions')).map(specOf)),
      ];
    case 'ALTER_PARTITION': {
      // After a rename, the new values are only in the new partition.
      const body = await readBody(event);
      const before = specOf(member(body, 'keyValues'));
      const after = valuesIn(member(body, 'partitionObjAfterJson'));
      return [
        partitionsChange(name, [valuesIn(member(body, 'partitionObjBeforeJson')) ?? before, after]),
      ];
    }
    case 'UPDATE_PART_COL_STAT_EVENT':
    case 'DELETE_PART_COL_STAT_EVENT': {
      const body = await readBody(event);
      const values = texts(member(body, 'partVals') ?? member(body, 'partValues'));
      return [partitionsChange(name, [values && { values }])];
    }
    case 'INSERT':
    case 'RELOAD': {
      const body = await readBody(event);
      const spec = valuesIn(member(body, 'ptnObjJson')) ?? specOf(member(body, 'partKeyVals'));
      return [spec ? partitionsChange(name, [spec]) : { kind: 'tableContents', ...name }];
    }
    case 'ALLOC_WRITE_ID_EVENT':
      return [
        {
          kind: 'writeIds',
          ...name,
          transactions: numbers(member(await readBody(event), 'txnIdList')),
        },
      ];
    default:
      return [{ kind: 'table', ...name }];
  }
}

/** The event's own fields give the table's new name. Only its message shows whether it was renamed. */
function alteredTable(name: TableName, body: unknown, strict: boolean): Change[] {
  const before = parseJson(member(body, 'tableObjBeforeJson'));
  const [table, database] = ['1', '2'].map((id) => member(member(before, id), 'str'));
  if (typeof table !== 'string' || typeof database !== 'string') {
    return [strict ? { kind: 'catalog', catalog: name.catalog } : { kind: 'table', ...name }];
  }
  const old = { ...name, database: normalize(database), table: normalize(table) };
  if (old.database === name.database && old.table === name.table) {
    return [{ kind: 'tableContents', ...name }];
  }
  return [old, name].map((each) => ({ kind: 'table', ...each }));
}

async function readBody({ message, format }: LogEvent): Promise<unknown> {
  if (!message || message.length > MAX_MESSAGE_BYTES) return undefined;
  if (!format?.startsWith('gzip')) return parseJson(message);
  const limit = { maxOutputLength: MAX_MESSAGE_BYTES };
  const text = await promisify(gunzip)(Buffer.from(message, 'base64'), limit).catch(() => '');
  return parseJson(text.toString());
}

function parseJson(text: unknown): unknown {
  try {
    return typeof text === 'string' ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

function member(value: unknown, name: string): unknown {
  return typeof value === 'object' && value ? (value as Record<string, unknown>)[name] : undefined;
}

function list(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function numbers(value: unknown): number[] {
  return list(value).filter((each) => typeof each === 'number');
}

function texts(value: unknown): string[] | undefined {
  const elements = list(value);
  const allText = elements.every((each): each is string => typeof each === 'string');
  return allText && elements.length > 0 ? elements : undefined;
}

/** Reads a partition from a map of column to value. */
function specOf(map: unknown): PartitionSpec | undefined {
  if (typeof map !== 'object' || !map) return undefined;
  const values = texts(Object.values(map));
  return values && { columns: Object.keys(map).map(normalize), values };
}

/**
 * Reads a partition's values from Thrift's JSON protocol, where a list is `[type, count,
 * ...elements]`.
 */
function valuesIn(json: unknown): Pick<PartitionSpec, 'values'> | undefined {
  const values = texts(list(member(member(parseJson(json), '1'), 'lst')).slice(2));
  return values && { values };
}
