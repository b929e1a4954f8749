import { isDeepStrictEqual } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Client } from '../../support/client.js';
import type { Request } from '../../support/client.js';
import { decode } from '../../support/codec.js';
import * as hive from '../../support/hive.js';
import { seeded } from '../../support/random.js';
import { HIVE_VERSIONS } from '../../systems/install.js';
import { startMetastore } from '../../systems/metastore.js';
import type { Metastore } from '../../systems/metastore.js';
import { startProxy } from '../../systems/proxy.js';
import { batchReads, standingReads } from './reads.js';
import { NAMES, USERS, VALUES, World } from './world.js';
import { newPartitions, newTable, WRITERS } from './writes.js';

const FULL = process.env.MATRIX === 'full';
const STEPS = Number(process.env.STEPS ?? (FULL ? 100 : 25));
const SEED = Number(process.env.SEED ?? 1);
const ROUTES = [
  ['through the proxy, with no help from events', 'ttl', 'proxy'],
  ['behind a strict proxy', 'strict', 'server'],
] as const;
const WEIGHTED = Object.entries(WRITERS).flatMap(([name, [weight]]) =>
  Array<string>(weight).fill(name),
);

const json = (value: unknown) =>
  JSON.stringify(value, (_, each) =>
    typeof each === 'bigint' ? String(each) : each instanceof Map ? [...each].sort() : each,
  );

/** Sorts every list of structs: the order of a joined list may differ, and the server's varies. */
function unordered(value: any, ignoredKey?: string): any {
  if (typeof value !== 'object') return value;
  const inner = ([key, each]: any[]) => [key, unordered(each, ignoredKey)] as const;
  if (value instanceof Map)
    return new Map([...value].filter(([key]) => key !== ignoredKey).map(inner));
  if (!Array.isArray(value)) return Object.fromEntries(Object.entries(value).map(inner));
  const elements = value.map((each) => unordered(each, ignoredKey));
  return typeof value[0] === 'object'
    ? elements.sort((a, b) => json(a).localeCompare(json(b)))
    : elements;
}

/** What a reply says. The server stamps the `public` role with the time of asking. */
function meaning(
  [method]: Request,
  { body, field, applicationError }: Awaited<ReturnType<Client['call']>>,
  ignoredKey?: string,
) {
  if (field !== undefined || applicationError !== undefined) return { field, applicationError };
  const decoded = decode(body);
  return method.includes('role')
    ? json(decoded).replace(/\d{10}/g, '')
    : unordered(decoded, ignoredKey);
}

describe.each(HIVE_VERSIONS)('Hive %s', (version) => {
  let hms: Metastore;
  beforeAll(async () => {
    hms = await startMetastore({ version });
    const server = await Client.connect(hms.port);
    if (version !== '2.3')
      await server.ok([
        'create_catalog',
        { 1: { 1: { 1: 'other', 3: `file://${hms.warehouse}/other` } } },
      ]);
    server.close();
  });
  afterAll(() => hms?.stop());

  test.each(FULL ? ROUTES : ROUTES.slice(0, 1))(
    "after random writes %s, its answers are the server's",
    async (_, freshness, writer) => {
      const proxy = await startProxy(hms.uri, {
        'cache.freshness': freshness,
        'hive.metastore-cache-ttl': '1h',
        'cache.missing-ttl': '1h',
      });
      onTestFinished(() => proxy.stop());
      const sides = await Promise.all(
        USERS.map(async (user) => ({
          proxy: await Client.connect(proxy.port, { user }),
          server: await Client.connect(hms.port, { user }),
        })),
      );
      const [{ server }] = sides;
      const random = seeded(SEED + freshness.length);
      const world = new World(version, random, freshness);
      for (const database of world.databases) {
        await server.ok(hive.createDatabase(database));
        if (version !== '2.3')
          await server.ok(['create_database', { 1: { 1: database, 4: new Map(), 8: 'other' } }]);
      }
      for (const name of world.allTables) await server.ok(newTable(name));
      await server.ok(newPartitions(world.allTables[0], VALUES.slice(0, 4)));

      const standing = standingReads(world).map((read) => ({ read, side: random.pick(sides) }));
      // Before Hive 4, an update of column statistics sets this parameter and writes no event.
      const unlogged = writer === 'server' && !world.modern ? 'COLUMN_STATS_ACCURATE' : undefined;
      const history: string[] = [];
      const succeeded = new Set<string>();
      const compare = async (read: Request, side: (typeof sides)[number]) => {
        const [ours, theirs] = (
          await Promise.all([side.proxy.call(read), side.server.call(read)])
        ).map((reply) => meaning(read, reply, unlogged));
        if (!isDeepStrictEqual(ours, theirs))
          expect(ours, `${json(read)} after\n${history.slice(-3).join('\n')}`).toEqual(theirs);
      };

      for (let step = 0; step < STEPS; step++) {
        const kind = random.pick(WEIGHTED);
        const write = await WRITERS[kind][1](world, world.table(), server);
        if (!write) continue;
        const { error } = await random.pick(sides)[writer].call(write);
        expect(error ?? '').not.toMatch(/^hms-cache/);
        history.push(`${step} ${kind}: ${error ?? 'ok'} ${json(write).slice(0, 300)}`);
        if (error === undefined) succeeded.add(kind);
        await Promise.all(
          sides.map(async (side) => {
            for (const each of standing) if (each.side === side) await compare(each.read, side);
          }),
        );
        for (const read of batchReads(world)) await compare(read, random.pick(sides));
      }

      expect(succeeded.size).toBeGreaterThan(FULL ? 18 : 7);
      expect(await proxy.admin.metric('hits_total')).toBeGreaterThan(NAMES.length * STEPS);
      expect(await proxy.admin.metric('event_gaps_total')).toBe(0);
    },
  );
});
