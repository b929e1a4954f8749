import type { Packed } from '../../cache/packing.js';
import type { Key, Loaded, LoadedItem } from '../../cache/types.js';
import { isIceberg, isMaterializedView, partitionColumnsOf } from '../../hive/objects.js';
import type { Traits } from '../../upstream/server-traits.js';
import type { Reply } from '../../wire/protocol.js';
import type { Struct } from '../../wire/struct.js';
import type { BypassReason } from '../decision.js';
import type { Exclusions } from '../exclusions.js';

export interface PlanOptions {
  readonly exclusions: Exclusions;
  readonly cacheMissingStatistics: boolean;
  readonly traits: Traits;
}

export type Interpreted = Omit<Loaded<Reply>, 'answer'>;

/** How one call maps to cache keys, and replies to entries and back. */
export interface ReadPlan {
  readonly keys: readonly Key[];
  /** The label for the guard's ledger: the method if an entry is a whole reply, and '' if it is one object. */
  readonly label: string;
  /** The arguments that ask for the wanted keys. */
  argumentsFor(wanted: readonly number[]): Buffer;
  /** Nothing is stored from a reply over `maxBytes`. */
  interpret(
    wanted: readonly number[],
    reply: Reply,
    maxBytes: number,
  ): Interpreted | Promise<Interpreted>;
  /** The parts of the reply's body, from one value for each key. */
  partsOf(values: readonly Packed[]): readonly Packed[];
}

/** Decides whether a table from a reply may be stored. `bytes` are what would be stored. */
export function tableItem(table: Struct, bytes: Buffer): LoadedItem {
  // Trino deletes a materialized view's files before it drops it, so the guard would come too late.
  if (isMaterializedView(table)) return uncached(bytes, 'materialized_view');
  // An Iceberg commit is checked against this object, so a stale copy could lose a commit.
  if (isIceberg(table)) return { bytes, state: 'found', caution: 'check' };
  return { bytes, state: 'found', note: partitionColumnsOf(table) };
}

export function uncached(bytes: Buffer, reason: BypassReason): LoadedItem {
  return { bytes, state: 'private', reason };
}
