import { setTimeout as delay } from 'node:timers/promises';
import type { Request } from '../test/support/client.js';
import { exchangesOf, load, timed } from './measure.js';

const PROBE_MS = 4000;
const OVERLAP_MS = 500;

/** The slowest hit of another client, which reads once a millisecond, while the work is done. */
export async function stallDuring(port: number, hot: Request, work: () => Promise<unknown>) {
  const exchanges = await exchangesOf([hot], [port]);
  const shape = { clients: 1, reconnect: false, ms: PROBE_MS, pauseMicroseconds: 1000 };
  let working = true;
  const took = delay(OVERLAP_MS)
    .then(() => timed(work))
    .finally(() => (working = false));
  // The probes overlap, and the last begins after the work, so that no moment goes unwatched.
  const probes = [load(port, exchanges, shape)];
  while (working) {
    await delay(PROBE_MS - OVERLAP_MS);
    probes.push(load(port, exchanges, shape));
  }
  return {
    took: await took,
    stall: Math.max(...(await Promise.all(probes)).map(({ max }) => max)),
  };
}
