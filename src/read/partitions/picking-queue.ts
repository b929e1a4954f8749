import { setImmediate } from 'node:timers/promises';
import type { NameIndex } from './name-index.js';

/** Going through this many partitions takes well under a millisecond. */
const SMALL_INDEX = 2000;
const MAX_WAITING = 200;

/** Lets reads go through large indexes one at a time. Together they would hold up every other client. */
export class PickingQueue {
  #last: Promise<unknown> = Promise.resolve();
  #waiting = 0;

  /** Undefined if too many are waiting. */
  async run<Value>(index: NameIndex, work: () => Promise<Value>): Promise<Value | undefined> {
    if (index.size <= SMALL_INDEX) return work();
    if (this.#waiting >= MAX_WAITING) return undefined;
    this.#waiting++;
    const done = this.#last.then(() => setImmediate()).then(work);
    this.#last = Promise.allSettled([done]).then(() => this.#waiting--);
    return done;
  }
}
