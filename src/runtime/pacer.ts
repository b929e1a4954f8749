import { setImmediate } from 'node:timers/promises';

/** Lets long work take turns with sockets: `if (pacer.due()) await pacer.pause()`. */
export class Pacer {
  readonly #stride: number;
  #done = 0;

  constructor(stride: number) {
    this.#stride = stride;
  }

  due(work = 1): boolean {
    this.#done += work;
    return this.#done >= this.#stride;
  }

  pause(): Promise<void> {
    this.#done = 0;
    return setImmediate();
  }
}
