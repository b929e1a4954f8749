import type { Cancel, Clock } from '../runtime/clock.js';
import type { Invalidator } from './invalidator.js';
import type { AnnouncedWrite } from './replica-messages.js';

interface Held {
  readonly replica: string;
  readonly release: () => void;
  readonly cancelExpiry: Cancel;
}

/** The writes that other replicas have begun and not ended. */
export class RemoteWrites {
  readonly #held = new Map<string, Held>();
  readonly #invalidator: Invalidator;
  readonly #clock: Clock;

  constructor(invalidator: Invalidator, clock: Clock) {
    this.#invalidator = invalidator;
    this.#clock = clock;
  }

  /** Begins the hold, or renews it. */
  hold(replica: string, { write, changes }: AnnouncedWrite, forMs: number): void {
    if (forMs <= 0) return;
    const held = this.#held.get(write);
    held?.cancelExpiry();
    this.#held.set(write, {
      replica,
      release: held?.release ?? this.#invalidator.hold(changes, 'replica'),
      cancelExpiry: this.#clock.after(forMs, () => this.end(write)),
    });
  }

  /** False if the write was not held. */
  end(write: string): boolean {
    const held = this.#held.get(write);
    held?.cancelExpiry();
    held?.release();
    return this.#held.delete(write);
  }

  endAllOf(replica: string): void {
    for (const [write, held] of this.#held) if (held.replica === replica) this.end(write);
  }
}
