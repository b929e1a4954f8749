import type { Packed } from '../../cache/packing.js';
import type { Key, Loaded } from '../../cache/types.js';
import type { Reply } from '../../wire/protocol.js';
import type { Exclusions } from '../exclusions.js';

export interface PlanOptions {
  readonly exclusions: Exclusions;
  readonly cacheMissingStatistics: boolean;
}

export type Interpreted = Omit<Loaded<Reply>, 'answer'>;

/** How one call maps to cache keys, and replies to entries and back. */
export interface ReadPlan {
  readonly keys: readonly Key[];
  /** How to open the stored entries again, if a client may build a write on them. */
  readonly rememberAs: string | undefined;
  /** The arguments that ask for the wanted keys. */
  argumentsFor(wanted: readonly number[]): Buffer;
  /** Nothing is stored from a reply over `maxBytes`. */
  interpret(
    wanted: readonly number[],
    reply: Reply,
    maxBytes: number,
  ): Interpreted | Promise<Interpreted>;
  /** The reply's body, from one value for each key. */
  assemble(values: readonly Packed[]): Buffer;
}

/** Stands for an entry that is one object. A whole reply is remembered under its method. */
export const BARE_OBJECT = '';
