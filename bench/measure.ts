import { execFile } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { callBytes, Client } from '../test/support/client.js';
import type { Request } from '../test/support/client.js';
import { encode } from '../test/support/codec.js';
import { requireProgram } from '../test/systems/install.js';
import { run, scratchFolder } from '../test/systems/process.js';
import type { Daemon } from '../test/systems/process.js';

export interface Timing {
  /** Calls a second. The others are milliseconds. */
  rate: number;
  p50: number;
  p99: number;
  max: number;
  /** The share of one core that the load generator used. */
  generatorBusy: number;
}

export interface Shape {
  clients: number;
  reconnect: boolean;
  ms?: number;
  pauseMicroseconds?: number;
  /** How many of the first exchanges are calls of `set_ugi`, one of which opens each connection. */
  greetings?: number;
}

/** A port, or one whose clients connect otherwise than those of the other sides, or get other bytes. */
type Target = number | { port: number; reconnect?: boolean; exchanges?: Buffer };

const folder = scratchFolder('load');
process.on('exit', () => rmSync(folder, { recursive: true }));
let compiled: Promise<unknown> | undefined;

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);
export const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
export const median = (values: number[]) => quantile(values, 0.5);

/** The load generator's input. Every port must give the same bytes, twice, which also warms it. */
export async function exchangesOf(requests: Request[], ports: number[]) {
  const clients = await Promise.all([...ports, ...ports].map((port) => Client.connect(port)));
  const parts: Buffer[] = [];
  for (const [method, args] of requests) {
    const bodies: Buffer[] = [];
    for (const client of clients) bodies.push((await client.send(method, encode(args))).body);
    if (!bodies.every((body) => body.equals(bodies[0])))
      throw new Error(`The sides answer ${method} differently`);
    const bytes = callBytes([method, args]);
    parts.push(
      Buffer.from(Uint32Array.of(bytes.length, 12 + method.length + bodies[0].length).buffer),
      bytes,
    );
  }
  for (const client of clients) client.close();
  return Buffer.concat(parts);
}

export async function load(port: number, exchanges: Buffer, shape: Shape): Promise<Timing> {
  const program = join(folder, 'load');
  compiled ??= requireProgram('cc', '--version', 'It builds the load generator.').then(() =>
    run('cc', ['-O2', '-o', program, join(import.meta.dirname, 'load.c')]),
  );
  await compiled;
  const { clients, reconnect, ms = 1000, pauseMicroseconds = 0, greetings = 0 } = shape;
  const running = promisify(execFile)(
    program,
    [port, clients, ms, Number(reconnect), pauseMicroseconds, greetings].map(String),
  );
  running.child.stdin!.end(exchanges);
  return JSON.parse((await running).stdout);
}

/**
 * The sides take turns, after one round that is not counted. A ratio is taken within each round,
 * so that the machine's drift cancels out. Every figure is a median of rounds.
 */
export async function alternate<Side extends string>(
  targets: Record<Side, Target>,
  exchanges: Buffer,
  shape: Shape,
  roundCount: number,
) {
  type Round = Record<Side, Timing>;
  const sides = Object.keys(targets) as Side[];
  const rounds: Round[] = [];
  for (let index = -1; index < roundCount; index++) {
    const round = {} as Round;
    for (const side of index % 2 ? sides.toReversed() : sides) {
      const target: Target = targets[side];
      const { port, ...own }: Exclude<Target, number> =
        typeof target === 'number' ? { port: target } : target;
      round[side] = await load(port, own.exchanges ?? exchanges, { ...shape, ...own });
    }
    if (index >= 0) rounds.push(round);
  }
  const medianOf = (side: Side) =>
    Object.fromEntries(
      Object.keys(rounds[0][side]).map((key) => [
        key,
        median(rounds.map((round) => round[side][key])),
      ]),
    );
  return {
    rounds,
    medians: Object.fromEntries(sides.map((side) => [side, medianOf(side)])),
    ratio: (side: Side, base: Side, key: keyof Timing = 'rate') =>
      median(rounds.map((round) => round[side][key] / round[base][key])),
  };
}

export async function timed(work: () => Promise<unknown>) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** Now, or with `VmHWM` the peak so far. */
export function residentBytes({ child }: Daemon, field: 'VmRSS' | 'VmHWM' = 'VmRSS') {
  const status = readFileSync(`/proc/${child.pid}/status`, 'utf8');
  return 1024 * Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)![1]);
}
