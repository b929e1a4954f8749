import { setImmediate } from 'node:timers/promises';

/**
 * Breaks up long work so that the event loop can serve sockets meanwhile, which other comments call
 * working "in turns". In a loop, write `if (pacer.due()) await pacer.pause()`: it yields after every
 * `stride` units of work.
 */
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
