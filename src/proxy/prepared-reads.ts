import type { Query } from '../cache/types.js';
import { ownCopy } from '../cache/packing.js';
import { variantPrefix } from '../catalog/read-plan.js';
import type { ReadCall, ReadPlan } from '../catalog/read-plan.js';
import type { Call, Reply } from '../wire/protocol.js';

/** All that follows from a read's bytes, its user and the settings. It holds no answer. */
export interface PreparedRead {
  readonly read: ReadCall;
  /** Undefined if the read may not be cached. */
  readonly cached: { readonly plan: ReadPlan; readonly query: Query<Reply> } | undefined;
  /** Counts one such read for the workload report. */
  readonly count: (() => void) | undefined;
}

const MAX_KEPT = 2048;
const MAX_KEPT_BODY_BYTES = 256;

/** Engines send the same small reads over and over, and opening one costs more than its hit. */
export class PreparedReads {
  readonly #kept = new Map<string, PreparedRead>();

  /** `prepare` is given a call whose bytes it may keep. */
  get(call: Call, user: string | undefined, prepare: (call: Call) => PreparedRead): PreparedRead {
    const { name, body } = call;
    if (body.length > MAX_KEPT_BODY_BYTES) return prepare(call);
    const key = variantPrefix(name, user) + body.toString('latin1');
    let prepared = this.#kept.get(key);
    if (!prepared) {
      if (this.#kept.size >= MAX_KEPT) this.clear();
      this.#kept.set(key, (prepared = prepare({ name, body: ownCopy(body) })));
    }
    return prepared;
  }

  /** For when the settings have changed. */
  clear(): void {
    this.#kept.clear();
  }
}
