import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';

const MAX_WAITING_BYTES = 1 << 20;
const LAST_LINES_MS = 1000;
const isPipeOrTerminal = process.stdout instanceof Socket;

/**
 * Standard output, for the log. pino's own destination blocks while its reader does, which would
 * freeze the proxy. This one drops the lines that cannot be written, and counts them.
 */
export class LogOutput {
  dropped = 0;
  readonly #format: (line: string) => string;

  constructor(format: (line: string) => string = (line) => line) {
    this.#format = format;
    // Each write that fails is counted by its own callback.
    process.stdout.on('error', () => {});
    // Node makes writes to a terminal block, and a terminal can be paused.
    const { _handle: handle } = process.stdout as { _handle?: { setBlocking?(on: boolean): void } };
    handle?.setBlocking?.(false);
  }

  write(line: string): void {
    const text = this.#format(line);
    if (!isPipeOrTerminal) this.#writeToFile(text);
    else if (process.stdout.writableLength > MAX_WAITING_BYTES) this.dropped++;
    else process.stdout.write(text, (error) => (this.dropped += error ? 1 : 0));
  }

  /** Gives the last lines a moment to get out. */
  async exit(code: number): Promise<void> {
    if (process.stdout.writableLength > 0) {
      const written = new Promise((done) => process.stdout.write('', done));
      await Promise.race([written, delay(LAST_LINES_MS)]);
    }
    process.exit(code);
  }

  /** Node's stream for a file stays stuck after one failed write, though the disk may get room again. */
  #writeToFile(text: string): void {
    try {
      writeSync(process.stdout.fd, text);
    } catch {
      this.dropped++;
    }
  }
}
