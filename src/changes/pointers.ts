import { LRUCache } from 'lru-cache';
import type { Cache } from '../cache/cache.js';
import type { LoadId, Scope } from '../cache/types.js';
import { normalize } from '../hive/names.js';
import type { TableName } from '../hive/names.js';
import { POINTER, TABLE } from '../hive/objects.js';
import type { ReadCall } from '../hive/read-call.js';
import { Pacer } from '../runtime/pacer.js';
import type { Reply } from '../wire/protocol.js';
import { eachStructAt, isSuccess } from '../wire/result.js';
import { encodeText } from '../wire/splice.js';
import type { SeenPointer } from './replica-messages.js';
import type { Replicas } from './replicas.js';
import { tablePath } from './scopes.js';

interface Known {
  readonly pointer: string;
  /** The other replicas may not know of it yet. */
  isUntold: boolean;
}

const POINTER_KEY = encodeText(POINTER);
const MAX_KNOWN_BYTES = 16 << 20;
const BYTES_PER_TABLE = 150;
const POINTERS_PER_NOTE = 50;
const TABLE_STRIDE = 100;

/**
 * Keeps Iceberg tables from going backwards. A client that sees a pointer, and then an older one,
 * can delete live files. That could happen after a commit which the proxy has missed:
 *
 *   one entry holds P1 ── a direct commit makes P2 ── another read misses, and shows P2 ── a hit shows P1
 *
 * So before a reply shows a pointer that is new, every replica drops its entries with any other.
 */
export class Pointers {
  readonly #cache: Pick<Cache<Reply>, 'invalidate'>;
  readonly #replicas: Replicas | undefined;
  readonly #known = new LRUCache<string, Known>({
    maxSize: MAX_KNOWN_BYTES,
    sizeCalculation: ({ pointer }, key) => BYTES_PER_TABLE + key.length + pointer.length,
  });

  constructor(cache: Pick<Cache<Reply>, 'invalidate'>, replicas: Replicas | undefined) {
    this.#cache = cache;
    this.#replicas = replicas;
    if (replicas) replicas.onPointers = (seen) => this.#adopt(seen);
  }

  /**
   * Call it before a reply is passed on. Every load of the table but the reply's own is given up,
   * because it may be bringing an older pointer.
   */
  async noteReply(
    { rule: { shows }, named }: ReadCall,
    reply: Reply,
    load?: LoadId,
  ): Promise<void> {
    if (shows?.object !== 'table' || named?.database === undefined) return;
    if (!isSuccess(reply) || !reply.body.includes(POINTER_KEY)) return;
    const { catalog, database } = named;
    const fresh: SeenPointer[] = [];
    const pacer = new Pacer(TABLE_STRIDE);
    for (const object of eachStructAt(reply.body, shows.at)) {
      if (pacer.due()) await pacer.pause();
      const table = normalize(object.text(TABLE.name) ?? '');
      const pointer = object.textMap(TABLE.parameters).get(POINTER);
      const known = this.#known.get(keyOf({ catalog, database, table }));
      if (pointer !== undefined && (known?.pointer !== pointer || known.isUntold))
        fresh.push({ catalog, database, table, pointer });
    }
    this.#cache.invalidate(fresh.map((seen) => ({ ...otherPointers(seen), exceptLoad: load })));
    await this.#tell(fresh);
  }

  async #tell(fresh: readonly SeenPointer[]): Promise<void> {
    const entries = fresh.map((seen) => this.#remember(seen, true));
    const notes: Promise<void>[] = [];
    for (let from = 0; this.#replicas && from < fresh.length; from += POINTERS_PER_NOTE)
      notes.push(this.#replicas.announcePointers(fresh.slice(from, from + POINTERS_PER_NOTE)));
    await Promise.all(notes);
    for (const known of entries) known.isUntold = false;
  }

  #adopt(seen: readonly SeenPointer[]): void {
    this.#cache.invalidate(seen.map(otherPointers));
    for (const each of seen) this.#remember(each, false);
  }

  #remember(seen: SeenPointer, isUntold: boolean): Known {
    const known = { pointer: seen.pointer, isUntold };
    this.#known.set(keyOf(seen), known);
    return known;
  }
}

function keyOf({ catalog, database, table }: TableName): string {
  return JSON.stringify([catalog, database, table]);
}

function otherPointers(seen: SeenPointer): Scope {
  const parameter = Buffer.concat([POINTER_KEY, encodeText(seen.pointer)]);
  return { path: tablePath(seen, 'table'), unless: (bytes) => bytes.includes(parameter) };
}
