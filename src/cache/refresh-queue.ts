/** Each waiting item pins part of a request, so the queue is bounded by items. */
const MAX_WAITING_ITEMS = 100_000;

/** Runs background refreshes, a few at a time. */
export class RefreshQueue {
  readonly #concurrency: number;
  readonly #waiting = new Set<{ items: number; run: () => Promise<unknown> }>();
  #waitingItems = 0;
  #running = 0;

  constructor(concurrency: number) {
    this.#concurrency = concurrency;
  }

  get pending(): number {
    return this.#running + this.#waiting.size;
  }

  /** While the queue is full, callers skip the refresh. The next hit asks for it again. */
  get full(): boolean {
    return this.#waitingItems >= MAX_WAITING_ITEMS;
  }

  add(items: number, run: () => Promise<unknown>): void {
    this.#waiting.add({ items, run });
    this.#waitingItems += items;
    // The start is deferred, so that the hit that asked for the refresh is answered first.
    queueMicrotask(() => this.#startMore());
  }

  #startMore(): void {
    for (const job of this.#waiting) {
      if (this.#running >= this.#concurrency) return;
      this.#waiting.delete(job);
      this.#waitingItems -= job.items;
      this.#running++;
      const done = (): void => {
        this.#running--;
        this.#startMore();
      };
      job.run().then(done, done);
    }
  }
}
