import { Valkey } from 'iovalkey';
import { causeOf } from '../runtime/errors.js';

/** An id is the server's time in milliseconds, a dash and a counter. */
export type StreamEntry = readonly [id: string, text: string];

/** An ordered log that all replicas share. Each call rejects quickly if it cannot be reached. */
export interface SharedStream {
  append(text: string): Promise<string>;
  /** From the given id, which is included, or from the start. */
  readFrom(id: string | undefined, limit: number): Promise<StreamEntry[]>;
  close(): void;
}

const KEPT_ENTRIES = 10_000;

export class ValkeyStream implements SharedStream {
  readonly #client: Valkey;
  readonly #key: string;
  #connecting: Promise<void> | undefined;
  #lastError: unknown;
  #closed = false;

  constructor(url: string, key: string, timeoutMs: number) {
    this.#key = key;
    // A command that waits for a connection, or is sent again, would arrive out of order.
    this.#client = new Valkey(url.replace(/^valkey/, 'redis'), {
      lazyConnect: true,
      enableReadyCheck: false,
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      retryStrategy: () => null,
      connectTimeout: timeoutMs,
      commandTimeout: timeoutMs,
      disconnectTimeout: 0,
    });
    this.#client.on('error', (error: unknown) => (this.#lastError = error));
  }

  async append(text: string): Promise<string> {
    const id = await this.#send(() =>
      this.#client.xadd(this.#key, 'MAXLEN', '~', KEPT_ENTRIES, '*', 'message', text),
    );
    return String(id);
  }

  async readFrom(id: string | undefined, limit: number): Promise<StreamEntry[]> {
    const entries = await this.#send(() =>
      this.#client.xrange(this.#key, id ?? '-', '+', 'COUNT', limit),
    );
    return entries.map(([entryId, [, text]]) => [entryId, text]);
  }

  close(): void {
    this.#closed = true;
    this.#client.disconnect();
  }

  async #send<Value>(command: () => Promise<Value>): Promise<Value> {
    try {
      if (!this.#closed && ['wait', 'end'].includes(this.#client.status)) {
        this.#lastError = undefined;
        this.#connecting = this.#client.connect().finally(() => (this.#connecting = undefined));
      }
      if (this.#connecting) await this.#connecting;
      return await command();
    } catch (error) {
      // After a timeout or a failover, only a new connection is sure to be of use.
      this.#client.disconnect();
      // eslint-disable-next-line preserve-caught-error -- The error's fields can hold the password.
      throw new Error(`Valkey: ${causeOf(this.#lastError ?? error)}`);
    }
  }
}
