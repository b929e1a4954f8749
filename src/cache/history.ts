import { Pacer } from '../runtime/pacer.js';
import type { Packed } from './packing.js';
import type { Path } from './types.js';

export const REMEMBER_SECONDS = 60;
const FORGET_STRIDE = 20_000;

export interface Served extends Packed {
  readonly item: string;
  readonly label: string;
  /** The last hit, in whole seconds, rounded down. */
  readonly servedAt: number;
  readonly size: number;
}

export function servedLately(servedAt: number, now: number): boolean {
  return servedAt >= 0 && now < (servedAt + 1 + REMEMBER_SECONDS) * 1000;
}

/** Values that were served in the last minute and have since left the cache, for any reason. */
export class History {
  readonly #byPath = new Map<string, Served[]>();
  #bytes = 0;
  #forgetting = false;

  get bytes(): number {
    return this.#bytes;
  }

  static keyOf(path: Path): string {
    return JSON.stringify(path);
  }

  add(key: string, served: Served): void {
    const list = this.#byPath.get(key);
    if (list) list.push(served);
    else this.#byPath.set(key, [served]);
    this.#bytes += served.size;
  }

  at(path: Path, now: number): Served[] {
    const list = this.#byPath.get(History.keyOf(path)) ?? [];
    return list.filter(({ servedAt }) => servedLately(servedAt, now));
  }

  /** At the path and below it. This looks at every path. */
  under(path: Path): Served[] {
    const prefix = History.keyOf(path).slice(0, -1);
    return [...this.#byPath].flatMap(([key, list]) => (key.startsWith(prefix) ? list : []));
  }

  /** Hands each value that is too old to `onForget`. It pauses only when every list is whole. */
  async forgetOld(now: number, onForget: (served: Served) => void): Promise<void> {
    if (this.#forgetting) return;
    this.#forgetting = true;
    const pacer = new Pacer(FORGET_STRIDE);
    for (const [key, list] of this.#byPath) {
      const { length } = list;
      let kept = 0;
      for (const served of list) {
        if (servedLately(served.servedAt, now)) {
          list[kept++] = served;
        } else {
          this.#bytes -= served.size;
          onForget(served);
        }
      }
      list.length = kept;
      if (kept === 0) this.#byPath.delete(key);
      if (pacer.due(length)) await pacer.pause();
    }
    this.#forgetting = false;
  }
}
