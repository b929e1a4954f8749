import { closeSync, constants, openSync } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import type { Logger } from 'pino';
import { objectsOf } from '../hive/call-objects.js';
import type { Rule } from '../hive/rules.js';
import { causeOf, UsageError } from '../runtime/errors.js';
import type { ThrottledLog } from '../runtime/throttled-log.js';
import type { Response } from '../transport/response.js';
import type { Session } from '../upstream/session.js';
import type { Call } from '../wire/protocol.js';
import { isSuccess } from '../wire/result.js';

export interface AuditOptions {
  readonly log: Logger;
  readonly warnings: ThrottledLog;
  readonly defaultCatalog: string;
}

/** Without O_NONBLOCK, a pipe that nobody reads would hold a thread, and with it the process's exit. */
const FLAGS = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NONBLOCK;
const FILE_MODE = 0o640;
const MAX_WAITING_BYTES = 16 << 20;

/**
 * One JSON line for each call, because a hit never reaches the metastore's own audit log. Of a call's
 * arguments it shows only names, so it holds no token. A full or slow disk costs lines, not calls.
 */
export class AuditLog {
  dropped = 0;
  readonly #options: AuditOptions;
  readonly #target: string;
  readonly #log: Logger;
  #waiting: string[] = [];
  #waitingBytes = 0;
  #writing: Promise<void> | undefined;
  /** A write that fails can leave half a line. */
  #mayBeTorn = false;

  /** `target` is a path, or `stdout` for the proxy's own log. */
  constructor(target: string, options: AuditOptions) {
    requireAuditFile(target);
    this.#target = target;
    this.#options = options;
    this.#log = options.log.child({});
    this.#log.level = 'info';
  }

  record(call: Call, rule: Rule, { identity, client }: Session, response: Response): void {
    const { outcome, reply, close } = response;
    const entry = {
      user: identity.user ?? null,
      address: client.peer,
      method: call.name,
      object: objectsOf(call, rule, this.#options.defaultCatalog).join(',') || null,
      outcome,
      succeeded: reply ? isSuccess(reply) : !close,
    };
    if (this.#target === 'stdout') return this.#log.info(entry, 'Audit');
    if (this.#waitingBytes > MAX_WAITING_BYTES) return void this.dropped++;
    const line = `${JSON.stringify({ time: new Date(), ...entry })}\n`;
    this.#waiting.push(line);
    this.#waitingBytes += line.length;
    this.#writing ??= this.#writeAll();
  }

  /** Resolves once the last lines are written, or have failed. */
  async close(): Promise<void> {
    await this.#writing;
  }

  /** The file is opened for each batch, so it can be rotated at any time. */
  async #writeAll(): Promise<void> {
    while (this.#waiting.length > 0) {
      const lines = this.#waiting;
      this.#waiting = [];
      this.#waitingBytes = 0;
      try {
        const text = (this.#mayBeTorn ? '\n' : '') + lines.join('');
        await appendFile(this.#target, text, { flag: FLAGS, mode: FILE_MODE });
        this.#mayBeTorn = false;
      } catch (error) {
        this.#mayBeTorn ||= (error as NodeJS.ErrnoException).syscall === 'write';
        this.dropped += lines.length;
        const fields = { cause: causeOf(error) };
        this.#options.warnings.warn('audit', fields, 'Could not write the audit log');
      }
    }
    this.#writing = undefined;
  }
}

export function requireAuditFile(target: string | undefined): void {
  try {
    if (target !== undefined && target !== 'stdout') closeSync(openSync(target, FLAGS, FILE_MODE));
  } catch (error) {
    throw new UsageError(`audit.log cannot be written: ${causeOf(error)}`);
  }
}
