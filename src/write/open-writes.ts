import type { Change } from '../changes/change.js';
import type { Clock } from '../runtime/clock.js';
import type { Invalidator } from '../changes/invalidator.js';
import type { Replicas } from '../changes/replicas.js';

export interface OpenWrite {
  /** The outcome is known. Resolves once every replica will know it too. */
  end(): Promise<void>;
  /** The outcome is unknown, and the metastore may still commit the write. */
  quarantine(): void;
}

/** Keeps each write's scope out of the cache, here and on other replicas, until the write ends. */
export class OpenWrites {
  quarantined = 0;
  readonly #invalidator: Invalidator;
  readonly #replicas: Replicas | undefined;
  readonly #clock: Clock;
  readonly #quarantineMs: number;

  constructor(
    invalidator: Invalidator,
    replicas: Replicas | undefined,
    clock: Clock,
    quarantineMs: number,
  ) {
    this.#invalidator = invalidator;
    this.#replicas = replicas;
    this.#clock = clock;
    this.#quarantineMs = quarantineMs;
  }

  async begin(changes: readonly Change[]): Promise<OpenWrite> {
    // Another replica may have relayed the transaction's write ids.
    if (changes.some(({ kind }) => kind === 'commit')) await this.#replicas?.catchUp();
    const release = this.#invalidator.hold(changes, 'write');
    const announceEnd =
      changes.length > 0 ? await this.#replicas?.announceWrite(changes) : undefined;
    const end = async (): Promise<void> => {
      release();
      await announceEnd?.();
    };
    const quarantine = (): void => {
      this.quarantined++;
      this.#clock.after(this.#quarantineMs, () => {
        this.quarantined--;
        void end();
      });
    };
    return { end, quarantine };
  }
}
