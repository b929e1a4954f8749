import type { Query } from '../cache/types.js';
import { ownCopy } from '../cache/packing.js';
import type { ReadCall, ReadPlan } from '../catalog/read-plan.js';
import type { ReadRule } from '../catalog/rules.js';
import type { Call, Reply } from '../wire/protocol.js';

/** All that follows from a read's bytes, its user and the settings. It holds no answer. */
export interface PreparedRead {
  readonly read: ReadCall;
  readonly user: string | undefined;
  /** Undefined if the read may not be cached. */
  readonly cached: { readonly plan: ReadPlan; readonly query: Query<Reply> } | undefined;
  /** Counts one such read for the workload report. */
  readonly count: (() => void) | undefined;
}

const MAX_KEPT = 2048;
const MAX_KEPT_BODY_BYTES = 256;

type Prepare = (call: Call, rule: ReadRule, user: string | undefined) => PreparedRead;

/** Engines send the same small reads over and over, and opening one costs more than its hit. */
export class PreparedReads {
  /** By a hash, which spares a hit the making of a string. Of two that collide, the later stays. */
  readonly #kept = new Map<number, PreparedRead>();

  /** `prepare` is given a call whose bytes it may keep. */
  get(call: Call, rule: ReadRule, user: string | undefined, prepare: Prepare): PreparedRead {
    const { name, body } = call;
    if (body.length > MAX_KEPT_BODY_BYTES) return prepare(call, rule, user);
    const hash = hashOf(call, user);
    const kept = this.#kept.get(hash);
    if (kept && kept.user === user && isSameCall(kept.read, call)) return kept;

    if (this.#kept.size >= MAX_KEPT) this.clear();
    const prepared = prepare({ name, body: ownCopy(body) }, rule, user);
    this.#kept.set(hash, prepared);
    return prepared;
  }

  /** For when the settings have changed. */
  clear(): void {
    this.#kept.clear();
  }
}

function mix(hash: number, code: number): number {
  return Math.imul(hash ^ code, 0x01000193);
}

/** Small enough for V8 to keep as an integer. */
export function hashOf({ name, body }: Call, user = ''): number {
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = mix(hash, name.charCodeAt(at));
  for (let at = 0; at < user.length; at++) hash = mix(hash, user.charCodeAt(at));
  for (let at = 0; at < body.length; at++) hash = mix(hash, body[at]);
  return hash >>> 2;
}

function isSameCall({ method, args: { bytes } }: ReadCall, { name, body }: Call): boolean {
  if (method !== name || bytes.length !== body.length) return false;
  for (let at = 0; at < body.length; at++) if (bytes[at] !== body[at]) return false;
  return true;
}
