import { ownCopy } from '../cache/packing.js';
import type { Query } from '../cache/types.js';
import type { ReadCall } from '../hive/read-call.js';
import type { ReadRule } from '../hive/rules.js';
import type { Identity } from '../identity/identity.js';
import type { Call, Reply } from '../wire/protocol.js';
import type { Decision } from './decision.js';
import type { ReadPlan } from './plans/plan.js';

interface Prepared {
  readonly read: ReadCall;
  readonly identity: Identity;
  /** Counts one such read for the workload report. */
  readonly count: (() => void) | undefined;
}

export interface CacheableRead extends Prepared {
  readonly kind: 'cached' | 'checked';
  readonly plan: ReadPlan;
  readonly query: Query<Reply>;
}

/** All that follows from a read's bytes, its identity and the settings. It holds no answer. */
export type PreparedRead = CacheableRead | (Prepared & Extract<Decision, { kind: 'bypass' }>);

type Prepare = (call: Call, rule: ReadRule, identity: Identity) => PreparedRead;

export const MAX_KEPT = 8192;
const MAX_KEPT_BODY_BYTES = 256;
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

  get(call: Call, rule: ReadRule, identity: Identity, prepare: Prepare): PreparedRead {
    const { name, body } = call;
    if (body.length > MAX_KEPT_BODY_BYTES) return prepare(call, rule, identity);
    const hash = hashOf(call, identity);
    const kept = this.#kept.get(hash);
    if (kept?.identity.poolKey === identity.poolKey && isSameCall(kept.read, call)) return kept;

    if (this.#kept.size >= MAX_KEPT) {
      if (++this.#newcomers % ADMIT_ONE_IN !== 0) return prepare(call, rule, identity);
      const [oldest] = this.#kept.keys();
      this.#kept.delete(oldest);
    }
    const prepared = prepare({ name, body: ownCopy(body) }, rule, identity);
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
export function hashOf({ name, body }: Call, { poolKey }: Identity): number {
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = mix(hash, name.charCodeAt(at));
  for (let at = 0; at < poolKey.length; at++) hash = mix(hash, poolKey.charCodeAt(at));
  for (let at = 0; at < body.length; at++) hash = mix(hash, body[at]);
  return hash >>> 2;
}

function isSameCall({ method, args: { bytes } }: ReadCall, { name, body }: Call): boolean {
  if (method !== name || bytes.length !== body.length) return false;
  for (let at = 0; at < body.length; at++) if (bytes[at] !== body[at]) return false;
  return true;
}
