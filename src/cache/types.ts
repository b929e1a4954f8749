import type { Packed } from './packing.js';

/** A place in the tree of scopes, such as catalog, database, table, section. */
export type Path = readonly string[];

export interface Key {
  readonly path: Path;
  /** Which of the many like things at the path, such as a partition; `''` if there is just one. */
  readonly item: string;
  /** All else that the answer depends on: method, other arguments, user. */
  readonly variant: string;
}

/** Stands for one load under way. */
export type LoadId = object;

export interface Scope {
  readonly path: Path;
  /** Limits the scope to these items. Without it, the scope is the path and all below it. */
  readonly items?: readonly string[];
  /**
   * Limits the scope to the entries at the path whose bytes match, and the loads under way there.
   * Entries that say "not found" are left alone.
   */
  readonly where?: (bytes: Buffer) => boolean;
  /** With `where`, lets the loads under way at the path still store their results. */
  readonly sparesLoads?: boolean;
  /** Limits the scope to all at the path, loads and "not found" included, but the entries that match. */
  readonly unless?: (bytes: Buffer) => boolean;
  /** With `unless`, lets this one load still store its result. */
  readonly exceptLoad?: LoadId;
  /**
   * Leaves the entries at the path in place, and marks these items as changed since: see `marks.ts`.
   * With `where`, it does so only if an entry matches.
   */
  readonly marks?: readonly string[];
}

/** In milliseconds. 0 turns each of them off. */
export interface Lifetimes {
  readonly ttl: number;
  readonly refresh: number;
  readonly missingTtl: number;
  readonly serveStaleFor: number;
}

/** One of the named caches: its settings and its figures. Counts are of items. */
export class Region {
  lifetimes: Lifetimes = { ttl: 0, refresh: 0, missingTtl: 0, serveStaleFor: 0 };
  hits = 0;
  misses = 0;
  bypasses = 0;
  loads = 0;
  refreshes = 0;
  changedRefreshes = 0;
  staleHits = 0;
  evictions = 0;
  entries = 0;
  bytes = 0;
}

/** Set for entries on which a client may build a write. Their hits are tracked: see `suspects.ts`. */
export interface Tracking {
  /** Tells the keeper of suspect copies how to read the bytes. */
  readonly label: string;
  /** Every change to them is in the origin's log, so a check of the log can clear them. */
  readonly logged: boolean;
}

/**
 * For an entry on which too much depends to trust the origin's log alone. With either value, every
 * hit is suspect, checked or not. With `check`, only a checked read may have the entry.
 */
export type Caution = 'track' | 'check';

/** What the entries of one load have in common. */
export interface Stamp {
  readonly region: Region;
  /** When the load began. */
  readonly loadedAt: number;
  readonly missing: boolean;
  readonly tracking: Tracking | undefined;
  readonly caution: Caution | undefined;
}

export interface LoadedItem {
  readonly bytes: Buffer;
  /**
   * `missing` is stored for the missing TTL. `unstored` answers only the callers that wait for
   * this load, and `private` only the one that began it.
   */
  readonly state: 'found' | 'missing' | 'unstored' | 'private';
  readonly caution?: Caution;
  /** Why it is `private`. */
  readonly reason?: string;
  /** Extra facts, such as partition columns, that are kept with the path while it has entries. */
  readonly note?: readonly string[];
}

export interface Loaded<Answer> {
  readonly answer: Answer;
  /** One for each wanted key. Absent if the answer is an error, or cannot be split. */
  readonly items?: readonly LoadedItem[];
  /** The answer has no items, and is only for the reader that began the load. */
  readonly private?: boolean;
  /** What the answer shows to be out of date. */
  readonly outdates?: readonly Scope[];
}

/** A client that waits for a load. */
export interface Reader {
  readonly gone: boolean;
  /** Whether it can take an answer that is still arriving. Such an answer cannot be shared. */
  readonly takesStreams: boolean;
}

/** Which readers could use a load that another reader began. */
export type Joining = 'any' | 'checked' | 'none';

export interface Query<Answer> {
  /** There must be at least one key, and no two alike. */
  readonly keys: readonly Key[];
  readonly region: Region;
  readonly tracking: Tracking | undefined;
  /** "Not found" may be answered from memory, or from another reader's load, only after a check. */
  readonly checksMissing: boolean;
  /** Queries may share keys, but only those of one form can share a whole answer. */
  readonly form?: string;
  /** The reader can use only values. A result that has an answer instead tells it that there are none. */
  readonly wantsValues?: boolean;
  /** What earlier loads of the key suggest. Without it, any reader may join. */
  joining?(key: Key): Joining;
  /**
   * `wanted` holds indexes into `keys`. `readers` is empty for a refresh. Otherwise it starts with
   * the reader that began the load, and grows as others join. Rejects if the origin gave no answer.
   */
  load(wanted: readonly number[], readers: readonly Reader[], id?: LoadId): Promise<Loaded<Answer>>;
}

export type ReadOutcome = 'hit' | 'miss' | 'bypass' | 'stale';

/**
 * The result of a read: the answer of the origin (the metastore) to the whole query, or one value for
 * each key. The values can be live slots, so use them before yielding to the event loop.
 */
export type Result<Answer> = {
  readonly outcome: ReadOutcome;
  /** For a bypass, the reason that the loaded items gave. It is absent if a hold caused the bypass. */
  readonly reason?: string;
} & ({ readonly answer: Answer } | { readonly values: readonly Packed[] });
