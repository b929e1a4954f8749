import type { Request } from '../test/support/client.js';
import { startProxy } from '../test/systems/proxy.js';
import type { Proxy } from '../test/systems/proxy.js';
import type { Started } from './helpers.js';
import { alternate, exchangesOf, load, median, range } from './measure.js';

/** Processes that are alike differ by a few percent, so each side has several. */
const PROCESSES = 3;

export interface Work {
  requests: Request[];
  reconnect: boolean;
}

export function startSide(
  started: Started,
  uri: string,
  settings: Record<string, string>,
  entry?: string,
) {
  return Promise.all(range(PROCESSES).map(() => started.add(startProxy(uri, settings, { entry }))));
}

/** Gives each process the work until V8 has optimized it. Returns the load generator's input. */
export async function warm(sides: Proxy[][], { requests, reconnect }: Work) {
  const ports = sides.flat().map(({ port }) => port);
  const exchanges = await exchangesOf(requests, ports);
  for (const port of ports) await load(port, exchanges, { clients: 16, reconnect, ms: 2000 });
  return exchanges;
}

/** The rate of one side over that of the other: the median of rounds in which their processes take turns. */
export async function rateRatio(
  side: Proxy[],
  base: Proxy[],
  exchanges: Buffer,
  { reconnect }: Work,
) {
  const ports = Object.fromEntries(
    side.flatMap(({ port }, index) => [
      [`side ${index}`, port],
      [`base ${index}`, base[index].port],
    ]),
  );
  const { rounds } = await alternate(ports, exchanges, { clients: 16, reconnect, ms: 150 }, 25);
  const total = (round: (typeof rounds)[number], name: string) =>
    range(PROCESSES).reduce((sum, index) => sum + round[`${name} ${index}`].rate, 0);
  return median(rounds.map((round) => total(round, 'side') / total(round, 'base')));
}
