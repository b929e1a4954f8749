// Usage: [MINUTES], from 1 to 10. A thousand clients, injected faults, and a history check.
import { readdirSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { Client } from '../test/support/client.js';
import type { Request } from '../test/support/client.js';
import type { Fields } from '../test/support/codec.js';
import { History } from '../test/support/history.js';
import * as hive from '../test/support/hive.js';
import { seeded } from '../test/support/random.js';
import { result, ScriptedMetastore } from '../test/support/scripted-metastore.js';
import { startProxy } from '../test/systems/proxy.js';
import { median, range, residentBytes } from './measure.js';

const MINUTES = Number(process.argv[2] ?? 5);
if (!(MINUTES >= 1 && MINUTES <= 10)) throw new Error('The soak runs for 1 to 10 minutes');
const CLIENTS = 1000;
const TABLES = range(50).map((index) => `db.t${index}`);
const FLAT = 1.1;

const random = seeded(1);
const counts = { faults: 0, restarts: 0, sentTwice: 0, failedCalls: 0 };
const versioned = (version: number) => ({ keys: ['k'], parameters: { numRows: String(version) } });
const versionOf = (object: Fields) => Number((object[9] ?? object[7]).get('numRows'));

/** A table and two of its partitions each hold a version that only rises. */
const counters = TABLES.flatMap((name) => [
  {
    read: (): Request => hive.getTable(name),
    open: (reply) => reply[1],
    write: (version: number) => hive.alterTable(name, hive.table(name, versioned(version))),
  },
  ...['a', 'b'].map((value) => ({
    read: () =>
      hive.getPartitions(name, [
        `k=${value}`,
        `k=${random.pick(['a', 'b', 'c'])}`,
        `k=none${random.below(500)}`,
      ]),
    open: (reply) => reply.find((partition) => partition[1][0] === value),
    write: (version: number) =>
      hive.alterPartition(name, hive.partition(name, [value], versioned(version))),
  })),
]).map((counter) => ({ ...counter, history: new History(), version: 0, writing: false }));

const hms = Object.assign(await new ScriptedMetastore().start(), { recording: false });
for (const name of TABLES) hms.put(name, versioned(0), [['a'], ['b'], ['c']]);
const seen = new Set<string>();
const newest = new Map<string, number>();
hms.scripts.set('*', async ({ method, args, socket }, run) => {
  let carryOut = run;
  if (method.startsWith('alter_')) {
    const [object, version] = [`${args[2]}/${args[3][1]}`, versionOf(args[3])];
    if (seen.has(`${object}@${version}`)) counts.sentTwice++;
    seen.add(`${object}@${version}`);
    // A late write that a newer one has overtaken changes nothing, so that versions only rise.
    carryOut = () =>
      version > (newest.get(object) ?? 0) ? (newest.set(object, version), run()) : result({});
  }
  const fault = random.chance(0.02)
    ? random.pick(['slow', 'late reply', 'lost call', 'lost reply', 'late commit', 'garbage'])
    : undefined;
  if (fault) counts.faults++;
  if (fault === 'lost call' || fault === 'late commit') socket.destroy();
  if (fault === 'lost call') return undefined;
  if (fault === 'slow' || fault === 'late commit') await delay(random.below(500));
  const reply = carryOut();
  if (fault === 'late reply') await delay(random.below(1500));
  if (fault === 'lost reply') socket.destroy();
  if (fault === 'garbage') socket.write('garbage!');
  return reply;
});

const proxy = await startProxy(hms.uri, {
  'cache.freshness': 'ttl',
  'hive.metastore-cache-ttl': '20s',
  'cache.max-memory': '16MB',
  'cache.write-quarantine': '2s',
  'hive.metastore.thrift.client.read-timeout': '1s',
});
const deadline = performance.now() + MINUTES * 60_000;
const running = () => performance.now() < deadline;

async function step(client: Client) {
  const counter = random.pick(counters);
  if (random.chance(0.001)) client.socket.write('not thrift');
  if (counter.writing || !random.chance(0.01)) {
    return counter.history.read(async () =>
      versionOf(counter.open(await client.ok(counter.read()))),
    );
  }
  counter.writing = true;
  const version = ++counter.version;
  await counter.history
    .write(version, () => client.ok(counter.write(version)))
    .finally(() => (counter.writing = false));
}

async function runClient(index: number) {
  while (running()) {
    const client = await Client.connect(proxy.port, { user: `user${index % 3}` });
    for (
      let left = 1 + random.below(200);
      left > 0 && running() && !client.socket.destroyed;
      left--
    ) {
      await delay(random.below(500));
      await step(client).catch((error: Error) => {
        if (!/connection closed|hms-cache: /.test(error.message)) throw error;
        counts.failedCalls++;
      });
    }
    client.close();
  }
}

const samples: { memory: number; descriptors: number }[] = [];
async function watchAndUpset() {
  for (let second = 1; running(); second++) {
    samples.push({
      memory: residentBytes(proxy.daemon),
      descriptors: readdirSync(`/proc/${proxy.daemon.child.pid}/fd`).length,
    });
    if (second % 7 === 0)
      await proxy.admin.flush({ schema_name: 'db', table_name: `t${random.below(TABLES.length)}` });
    if (second % 45 === 0) await hms.stop();
    await delay(1000);
    if (second % 45 === 0) await hms.start().then(() => counts.restarts++);
  }
}

await Promise.all([watchAndUpset(), ...range(CLIENTS).map(runClient)]);
const total = (figure: (history: History) => number) =>
  counters.reduce((sum, { history }) => sum + figure(history), 0);
// The first half is left out: the cache and the minute of served versions are still filling.
const quarters = (key: 'memory' | 'descriptors') =>
  [2, 3].map((at) =>
    median(
      samples
        .slice((samples.length * at) / 4, (samples.length * (at + 1)) / 4)
        .map((each) => each[key]),
    ),
  );
const [memory, descriptors] = [quarters('memory'), quarters('descriptors')];
const figures = {
  minutes: MINUTES,
  reads: total(({ reads }) => reads),
  writes: total(({ writes }) => writes),
  hitCalls: await proxy.admin.metric('call_duration_seconds_count{outcome="hit"}'),
  internalErrors: await proxy.admin.metric('client_rejections_total{reason="internal"}'),
  ...counts,
  staleReads: total((history) => history.staleReads()),
  residentMbByQuarter: memory.map((bytes) => Math.round(bytes / 2 ** 20)),
  descriptorsByQuarter: descriptors,
};
await Promise.all([proxy.stop(), hms.stop()]);

const flat = [memory, descriptors].every(([third, last]) => last <= third * FLAT);
const passed =
  flat &&
  figures.staleReads + figures.sentTwice + figures.internalErrors === 0 &&
  figures.writes > 0 &&
  figures.hitCalls > 0;
console.log(figures, passed ? 'The soak passed' : 'The soak FAILED');
process.exit(passed ? 0 : 1);
