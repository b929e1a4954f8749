import { EVERYTHING } from './change.js';
import type { Change } from './change.js';

/** Raise it with any change that an older replica would misread. */
const VERSION = 1;
const MAX_CHANGES_LENGTH = 16_000;

export interface AnnouncedWrite {
  readonly write: string;
  readonly changes: readonly Change[];
}

export type ReplicaMessage = { readonly replica: string } & (
  | { readonly type: 'flush'; readonly changes: readonly Change[] }
  /** Sent again while the write lasts. If its replica dies, the hold ends after `holdMs`. */
  | ({ readonly type: 'begin'; readonly holdMs: number } & AnnouncedWrite)
  | ({ readonly type: 'end' } & AnnouncedWrite)
  /** The replica may have written unannounced. These are all the writes that it has open. */
  | { readonly type: 'join'; readonly holdMs: number; readonly open: readonly AnnouncedWrite[] }
);

/** Every replica reads every message, so a long list of partitions becomes its table's. */
export function shortened(changes: readonly Change[]): readonly Change[] {
  const fits = (list: readonly Change[]): boolean =>
    JSON.stringify(list).length <= MAX_CHANGES_LENGTH;
  if (fits(changes)) return changes;
  const wider = changes.map((change) => {
    return change.kind === 'partitions'
      ? { ...change, ids: undefined, columns: undefined }
      : change;
  });
  return fits(wider) ? wider : [EVERYTHING];
}

export function encodeReplicaMessage(message: ReplicaMessage): string {
  return JSON.stringify({ version: VERSION, ...message });
}

type Fields = Partial<Record<string, unknown>>;

const TABLE_FIELDS = ['catalog', 'database', 'table'];
const NAMES_OF: Record<Change['kind'], readonly string[]> = {
  everything: [],
  roles: [],
  privileges: [],
  constraints: [],
  catalog: ['catalog'],
  database: ['catalog', 'database'],
  databaseObject: ['catalog', 'database'],
  functions: ['catalog', 'database'],
  table: TABLE_FIELDS,
  tableContents: TABLE_FIELDS,
  tableObject: TABLE_FIELDS,
  partitions: TABLE_FIELDS,
  matchingPartitions: TABLE_FIELDS,
  writeIds: TABLE_FIELDS,
  commit: [],
};

const isText = (value: unknown): value is string => typeof value === 'string';
const listOf = (value: unknown, check: (element: Fields) => boolean): boolean =>
  Array.isArray(value) &&
  value.every((element: Fields | null) => element !== null && check(element));

function isChange(change: Fields): boolean {
  const { kind, ids = [], columns = [], values = [] } = change;
  if (!isText(kind) || !Object.hasOwn(NAMES_OF, kind)) return false;
  if (kind === 'matchingPartitions' && !(change.columns && change.values)) return false;
  if ((kind === 'writeIds' || kind === 'commit') && !listOf(change.transactions, Number.isFinite))
    return false;
  const named = NAMES_OF[kind as Change['kind']].every((field) => isText(change[field]));
  return named && [ids, columns, values].every((list) => listOf(list, isText));
}

function isWrite({ write, changes }: Fields): boolean {
  return isText(write) && listOf(changes, isChange);
}

/** Undefined for a message of another version, or one that is damaged. */
export function decodeReplicaMessage(text: string): ReplicaMessage | undefined {
  let message: Fields | null;
  try {
    message = JSON.parse(text) as Fields | null;
  } catch {
    return undefined;
  }
  if (message?.version !== VERSION || !isText(message.replica)) return undefined;
  const { type, holdMs } = message;
  const valid =
    (type === 'flush' && listOf(message.changes, isChange)) ||
    (type === 'end' && isWrite(message)) ||
    (type === 'begin' && typeof holdMs === 'number' && isWrite(message)) ||
    (type === 'join' && typeof holdMs === 'number' && listOf(message.open, isWrite));
  return valid ? (message as ReplicaMessage) : undefined;
}
