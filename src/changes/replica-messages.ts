import { z } from 'zod';
import type { LockIds } from '../hive/locks.js';
import { EVERYTHING } from './change.js';
import type { Change } from './change.js';
import { LEASE_KINDS } from './lease-kinds.js';
import type { LeaseKind } from './lease-kinds.js';

/** Raise it with any change that an older replica would misread. */
const VERSION = 1;
const MAX_CHANGES_LENGTH = 16_000;

/** A replica that does not know the optional fields takes any lease for a write, which is as safe. */
export interface AnnouncedLease {
  /** The lease's id. */
  readonly write: string;
  readonly changes: readonly Change[];
  readonly kind?: LeaseKind;
  readonly lock?: LockIds;
  /** For a lock, the time that it has left. Any other lease is announced again while it lasts. */
  readonly leftMs?: number;
}

const BEAT = z.object({
  kind: z.literal('beat'),
  name: z.string(),
  serial: z.number(),
  /** Every member that the sender knows of: see `membership.ts`. */
  members: z.array(
    z.object({
      id: z.string(),
      name: z.string(),
      silentMs: z.number(),
      /** The last beat of that member which the sender has read. */
      heard: z.number().optional(),
      /** The sender needs a beat of that member before it can serve hits. */
      lapsed: z.boolean(),
    }),
  ),
});

/** About suspect copies: see `write/guard/peers.ts`. An answer without a parcel has no copies. */
const GUARD_NOTE = z.object({
  kind: z.enum(['ask', 'answer', 'cleared', 'handover']),
  parcel: z.string().optional(),
  /** For an answer, the parcel of the ask. */
  to: z.string().optional(),
});

/** The Iceberg pointers that a replica is about to show to a client: see `pointers.ts`. */
const POINTERS_NOTE = z.object({
  kind: z.literal('pointers'),
  seen: z.array(
    z.object({ catalog: z.string(), database: z.string(), table: z.string(), pointer: z.string() }),
  ),
});

const NOTE = z.union([BEAT, GUARD_NOTE, POINTERS_NOTE, z.object({ kind: z.literal('goodbye') })]);

export type Beat = z.infer<typeof BEAT>;
export type SeenPointer = z.infer<typeof POINTERS_NOTE>['seen'][number];
export type GuardNote = z.infer<typeof GUARD_NOTE>;
/** A note is sent inside a `flush` message with no changes, so an older replica simply ignores it. */
export type Note = z.infer<typeof NOTE>;

export type ReplicaMessage = { readonly replica: string } & (
  | { readonly type: 'flush'; readonly changes: readonly Change[]; readonly note?: Note }
  /** Begins or renews a lease. If its replica dies, it ends after `holdMs`. */
  | ({ readonly type: 'begin'; readonly holdMs: number } & AnnouncedLease)
  | ({ readonly type: 'end' } & AnnouncedLease)
  /** The replica may have written unannounced. These are all the leases that it has. */
  | {
      readonly type: 'join';
      readonly holdMs: number;
      readonly open: readonly AnnouncedLease[];
      /** Absent for a replica of a release that sends no beats. */
      readonly name?: string;
      /** It has just started, and has certainly written nothing. */
      readonly fresh?: boolean;
    }
);

/**
 * Keeps a message small, because every replica reads every message. A long list of partitions is
 * widened to all partitions of its table, and if that is still too long, to everything.
 */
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

export function isChange(change: Fields): boolean {
  const { kind, ids = [], columns = [], values = [] } = change;
  if (!isText(kind) || !Object.hasOwn(NAMES_OF, kind)) return false;
  if (kind === 'matchingPartitions' && !(change.columns && change.values)) return false;
  if ((kind === 'writeIds' || kind === 'commit') && !listOf(change.transactions, Number.isFinite))
    return false;
  const named = NAMES_OF[kind as Change['kind']].every((field) => isText(change[field]));
  return named && [ids, columns, values].every((list) => listOf(list, isText));
}

function isLease({ write, changes, kind = 'write', lock, leftMs = 0 }: Fields): boolean {
  const hasLockId = lock === undefined || Number.isFinite((lock as Fields | null)?.id);
  const known = LEASE_KINDS.includes(kind as LeaseKind) && hasLockId && Number.isFinite(leftMs);
  return known && isText(write) && listOf(changes, isChange);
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
    (type === 'end' && isLease(message)) ||
    (type === 'begin' && typeof holdMs === 'number' && isLease(message)) ||
    (type === 'join' && typeof holdMs === 'number' && listOf(message.open, isLease));
  if (!valid || !(message.name === undefined || isText(message.name))) return undefined;
  if (message.note !== undefined) message.note = NOTE.safeParse(message.note).data;
  return message as ReplicaMessage;
}
