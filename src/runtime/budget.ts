/*
 * One bound on all bytes in flight: calls from their first byte to their answer, and replies from
 * their first byte until their client has read them. As the budget fills:
 *
 *   past a third    it is crowded. What is optional, such as keeping a large reply whole in order to
 *                   store it, is not done. Large messages are read one at a time, and the senders of
 *                   the others wait. One must go on, or all would wait for each other.
 *   past the limit  a large message that grows is refused. Small ones have a reserve on top.
 */

/** A claim up to this size never waits, and may use the reserve. */
export const SMALL_BYTES = 64 << 10;
/** A claim up to this size is never refused. `thrift.max-connections` bounds their total. */
const TINY_BYTES = 4 << 10;
const RESERVE_BYTES = 16 << 20;

export class Budget {
  readonly limit: number;
  used = 0;
  /**
   * The claims that wait for room, oldest first, each with its callback and its size when it began to
   * wait.
   */
  readonly #waiting = new Map<Claim, { resume: () => void; bytes: number }>();
  #waitingBytes = 0;
  #turn: Claim | undefined;
  readonly #pins = new Map<Buffer, number>();

  constructor(limit: number) {
    this.limit = limit;
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /**
   * Whether `bytes` more would stay within `share` of the limit. The default is where crowding begins.
   */
  fits(bytes: number, share = 1 / 3): boolean {
    return this.used + bytes <= this.limit * share;
  }

  refuses(bytes: number): boolean {
    if (bytes <= TINY_BYTES) return false;
    return this.used > this.limit + (bytes <= SMALL_BYTES ? RESERVE_BYTES : 0);
  }

  add(bytes: number): void {
    this.used += bytes;
    if (bytes < 0 && this.#waiting.size > 0) this.#resumeWaiters();
  }

  /** Counts a buffer once, however many clients it is being sent to. Returns how to let it go. */
  pin(buffer: Buffer): () => void {
    const change = (by: 1 | -1): void => {
      const before = this.#pins.get(buffer) ?? 0;
      if (before + by === 0) this.#pins.delete(buffer);
      else this.#pins.set(buffer, before + by);
      if (before === 0 || before + by === 0) this.add(by * buffer.length);
    };
    change(1);
    return () => change(-1);
  }

  isPinned(buffer: Buffer): boolean {
    return this.#pins.has(buffer);
  }

  /** Whether more of the claim's message may be read. If not, `resume` is called once it may. */
  mayGrow(claim: Claim, resume: () => void): boolean {
    if (this.#waiting.has(claim)) return false;
    if (claim.bytes <= SMALL_BYTES || this.#turn === claim || this.fits(0)) return true;
    this.#waiting.set(claim, { resume, bytes: claim.bytes });
    this.#waitingBytes += claim.bytes;
    this.#resumeWaiters();
    return !this.#waiting.has(claim);
  }

  /** The claim's message has arrived whole, or never will. */
  endGrowth(claim: Claim): void {
    if (this.#turn === claim) this.#turn = undefined;
    if (this.#waiting.size === 0) return;
    this.#stopWaiting(claim);
    this.#resumeWaiters();
  }

  #resumeWaiters(): void {
    for (const [claim, { resume }] of this.#waiting) {
      if (!this.fits(0)) {
        // While crowded, one claim at a time may grow. It starts only once the bytes held by all but
        // the waiting claims are within half of the limit, so that it has room to finish.
        if (this.#turn || !this.fits(-this.#waitingBytes, 1 / 2)) return;
        this.#turn = claim;
      }
      this.#stopWaiting(claim);
      queueMicrotask(resume);
    }
  }

  #stopWaiting(claim: Claim): void {
    this.#waitingBytes -= this.#waiting.get(claim)?.bytes ?? 0;
    this.#waiting.delete(claim);
  }
}

/** The bytes that one connection holds. */
export class Claim {
  bytes = 0;
  readonly #budget: Budget;

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  add(bytes: number): void {
    this.bytes += bytes;
    this.#budget.add(bytes);
  }

  release(): void {
    this.add(-this.bytes);
    this.#budget.endGrowth(this);
  }
}
