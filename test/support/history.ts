/** A record of one counter's writes and reads, judged after the run. */
export class History {
  /** In the order of acknowledgement, with rising versions. */
  readonly #writes: { answeredAt: number; version: number }[] = [];
  readonly #reads: { sentAt: number; version: number }[] = [];

  get reads() {
    return this.#reads.length;
  }

  get writes() {
    return this.#writes.length;
  }

  async write(version: number, send: () => Promise<unknown>) {
    await send();
    this.#writes.push({ answeredAt: performance.now(), version });
  }

  async read(send: () => Promise<number>) {
    const sentAt = performance.now();
    this.#reads.push({ sentAt, version: await send() });
  }

  /** Reads that got less than a write which was answered before they were sent. */
  staleReads() {
    let known = 0;
    return this.#reads
      .toSorted((a, b) => a.sentAt - b.sentAt)
      .filter(({ sentAt, version }) => {
        while (this.#writes[known]?.answeredAt < sentAt) known++;
        return known > 0 && version < this.#writes[known - 1].version;
      }).length;
  }
}
