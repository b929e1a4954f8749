import type { Logger } from 'pino';
import type { Clock } from './clock.js';

const QUIET_MS = 10_000;

/** Logs warnings that a peer can cause at will, at most one line per topic every ten seconds. */
export class ThrottledLog {
  readonly #log: Logger;
  readonly #clock: Clock;
  readonly #topics = new Map<string, { loggedAt: number; suppressed: number }>();

  constructor(log: Logger, clock: Clock) {
    this.#log = log;
    this.#clock = clock;
  }

  /** `topic` must come from a closed set. */
  warn(topic: string, fields: object, message: string): void {
    const now = this.#clock.now();
    const last = this.#topics.get(topic);
    if (last && now - last.loggedAt < QUIET_MS) {
      last.suppressed++;
      return;
    }
    this.#topics.set(topic, { loggedAt: now, suppressed: 0 });
    this.#log.warn(last?.suppressed ? { ...fields, suppressed: last.suppressed } : fields, message);
  }
}
