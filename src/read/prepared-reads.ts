import type { ReadCounter } from '../advice/workload.js';
import { ownCopy } from '../cache/packing.js';
import type { Query } from '../cache/types.js';
import type { ReadCall } from '../hive/read-call.js';
import type { ReadRule } from '../hive/rules.js';
import type { Identity } from '../identity/identity.js';
import type { Call, Reply } from '../wire/protocol.js';
import type { Decision } from './decision.js';
import type { Selection } from './partitions/selection.js';
import type { ReadPlan } from './plans/plan.js';

/** Whose entries a read uses. */
export interface Audience {
  /** The `cacheKey` of one identity, or the `sharedKey` of several. */
  readonly cacheKey: string;
  /** The latest of them to make the read. A refresh runs as this one. */
  identity: Identity;
}

interface Prepared {
  readonly read: ReadCall;
  readonly audience: Audience;
  /** Counts one such read for the workload report. */
  readonly count: ReadCounter | undefined;
}

interface Planned extends Prepared {
  readonly kind: 'cached' | 'checked';
  readonly plan: ReadPlan;
  readonly query: Query<Reply>;
}

/** A read that may be worked out from the table's partition names. */
export interface SelectingRead extends Planned {
  readonly selection: Selection;
  readonly allNames: Query<Reply>;
}

export type CacheableRead = SelectingRead | (Planned & { readonly selection?: undefined });

/** All that follows from a read's bytes, its audience and the settings. It holds no answer. */
export type PreparedRead = CacheableRead | (Prepared & Extract<Decision, { kind: 'bypass' }>);

interface Prepares {
  prepare(call: Call, rule: ReadRule, audience: Audience): PreparedRead;
}

export const MAX_KEPT = 16_384;
const MAX_KEPT_BODY_BYTES = 256;
const MAX_KEPT_KEY_LENGTH = 256;
/** Once it is full, one newcomer in this many replaces a kept read. */
const ADMIT_ONE_IN = 64;

/**
 * Engines send the same small reads over and over, and working out the keys of one costs more than
 * its hit. So the result of that work is kept. docs/performance.md gives what this gains.
 *
 * Keeping a read costs more than preparing it once. If more distinct reads are in use than fit,
 * most newcomers are therefore prepared and not kept, and those that are kept go on being of use.
 */
export class PreparedReads {
  /**
   * The key is a numeric hash, so that a hit builds no string. Of two reads that collide, the later
   * stays.
   */
  readonly #kept = new Map<number, PreparedRead>();
  #newcomers = 0;

  get(
    call: Call,
    rule: ReadRule,
    identity: Identity,
    cacheKey: string,
    preparer: Prepares,
  ): PreparedRead {
    const { name, body } = call;
    if (body.length > MAX_KEPT_BODY_BYTES || identity.poolKey.length > MAX_KEPT_KEY_LENGTH)
      return preparer.prepare(call, rule, { cacheKey, identity });
    const hash = hashOf(call, cacheKey);
    const kept = this.#kept.get(hash);
    if (kept?.audience.cacheKey === cacheKey && isSameCall(kept.read, call)) {
      kept.audience.identity = identity;
      return kept;
    }

    const audience = { cacheKey, identity };
    if (this.#kept.size >= MAX_KEPT) {
      if (++this.#newcomers % ADMIT_ONE_IN !== 0) return preparer.prepare(call, rule, audience);
      const [oldest] = this.#kept.keys();
      this.#kept.delete(oldest);
    }
    const prepared = preparer.prepare({ name, body: ownCopy(body) }, rule, audience);
    this.#kept.set(hash, prepared);
    return prepared;
  }

  /** Call it when the settings have changed. */
  clear(): void {
    this.#kept.clear();
  }
}

function mix(hash: number, code: number): number {
  return Math.imul(hash ^ code, 0x01000193);
}

/** FNV-1a, cut to 30 bits, which V8 keeps without allocating. */
export function hashOf({ name, body }: Call, cacheKey: string): number {
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = mix(hash, name.charCodeAt(at));
  for (let at = 0; at < cacheKey.length; at++) hash = mix(hash, cacheKey.charCodeAt(at));
  for (let at = 0; at < body.length; at++) hash = mix(hash, body[at]);
  return hash >>> 2;
}

function isSameCall({ method, args: { bytes } }: ReadCall, { name, body }: Call): boolean {
  if (method !== name || bytes.length !== body.length) return false;
  for (let at = 0; at < body.length; at++) if (bytes[at] !== body[at]) return false;
  return true;
}
