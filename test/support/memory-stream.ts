import type { SharedStream, StreamEntry } from '../../src/changes/valkey-stream.js';
import type { Clock } from '../../src/runtime/clock.js';

/** In place of Valkey. Each replica gets a link of its own, which a test can cut. */
export class MemoryStream {
  entries: StreamEntry[] = [];
  #serial = 0;

  constructor(readonly clock: Clock) {}

  add(text: string) {
    const id = `${this.clock.now()}-${this.#serial++}`;
    this.entries.push([id, text]);
    return id;
  }

  link(): SharedStream & { cut: boolean } {
    const serialOf = (id = '0-0') => Number(id.split('-')[1]);
    const over = <Value>(work: () => Value) =>
      link.cut ? Promise.reject(new Error('cut off')) : Promise.resolve(work());
    const link = {
      cut: false,
      append: (text: string) => over(() => this.add(text)),
      readFrom: (id: string | undefined, limit: number) =>
        over(() => this.entries.filter(([each]) => serialOf(each) >= serialOf(id)).slice(0, limit)),
      close() {
        link.cut = true;
      },
    };
    return link;
  }
}
