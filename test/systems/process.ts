import { execFile, spawn } from 'node:child_process';
import type { ChildProcess, SpawnOptions, StdioOptions } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';

export async function run(command: string, args: string[], options: SpawnOptions = {}) {
  const { stdout } = await promisify(execFile)(command, args, {
    ...options,
    encoding: 'utf8',
    maxBuffer: 1 << 28,
  });
  return stdout;
}

export const scratchFolder = (name: string) => mkdtempSync(join(tmpdir(), `hms-cache-${name}-`));

/** Polls another process for a state that it does not announce. */
export async function eventually(what: string, holds: () => unknown, timeoutMs = 30_000) {
  const deadline = performance.now() + timeoutMs;
  while (!(await holds())) {
    if (performance.now() > deadline) throw new Error(`Timed out waiting for ${what}`);
    await delay(20);
  }
}

const running = new Set<ChildProcess>();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

/** A server process whose output goes to a file. It never outlives this process. */
export class Daemon {
  readonly child;
  readonly exited;

  constructor(
    command: string,
    args: string[],
    readonly logFile: string,
    /** With `pipes`, standard input and descriptor 3 are open to this process. */
    { pipes, ...options }: SpawnOptions & { pipes?: boolean } = {},
  ) {
    const output = openSync(logFile, 'a');
    const stdio: StdioOptions = pipes
      ? ['pipe', output, output, 'pipe']
      : ['ignore', output, output];
    this.child = spawn(command, args, { stdio, ...options });
    closeSync(output);
    running.add(this.child);
    this.exited = new Promise<number | null>((resolve) => {
      this.child.on('exit', resolve).on('error', () => resolve(null));
    }).finally(() => running.delete(this.child));
  }

  log() {
    return readFileSync(this.logFile, 'utf8');
  }

  async ready(what: string, holds: () => unknown) {
    await eventually(
      what,
      () => {
        if (!running.has(this.child))
          throw new Error(
            `${what} ended:\n${this.log()
              .replace(/^\s+at .*\n/gm, '')
              .slice(-4000)}`,
          );
        return holds();
      },
      240_000,
    );
    return this;
  }

  stop(signal: NodeJS.Signals = 'SIGKILL') {
    this.child.kill(signal);
    return this.exited;
  }
}

/** Options that make a JVM start sooner and run slower, which suits all but benchmarks. */
export const QUICK_JVM = [
  '-XX:TieredStopAtLevel=1',
  '-XX:+UseSerialGC',
  '-XX:+UnlockDiagnosticVMOptions',
  '-XX:-BytecodeVerificationRemote',
  '-Xms512m',
];
