import { setImmediate } from 'node:timers/promises';
import { pino } from 'pino';
import { onTestFinished } from 'vitest';
import { startApp } from '../../src/app/app.js';
import type { SharedStream } from '../../src/changes/valkey-stream.js';
import { loadSettings } from '../../src/config/load.js';
import { ruleFor } from '../../src/hive/methods/index.js';
import type { Kerberos } from '../../src/identity/kerberos/types.js';
import type { Connector } from '../../src/transport/connector.js';
import { adminOf } from './admin.js';
import { Client } from './client.js';
import type { ClientOptions, Request } from './client.js';
import { FakeClock } from './fake-clock.js';
import { ScriptedMetastore } from './scripted-metastore.js';

export function settingsOf(values: Record<string, string>) {
  const flags = Object.entries(values).map(([key, value]) => ({ key, value, origin: 'test' }));
  return loadSettings({ environment: {}, flags }).settings;
}

/** Turns the event loop until sockets have brought about a state. No time passes on the clock. */
export async function until(holds: () => unknown) {
  const deadline = performance.now() + 20_000;
  while (!(await holds())) {
    if (performance.now() > deadline) throw new Error(`Never came true: ${holds.toString()}`);
    await setImmediate();
  }
}

/** With `db.t`, and `db.p` partitioned by `k` into a, b and c. */
export async function scriptedMetastore(...args: ConstructorParameters<typeof ScriptedMetastore>) {
  const hms = await new ScriptedMetastore(...args).start();
  onTestFinished(() => hms.stop());
  hms.put('db.t', { location: 'file:/t' });
  hms.put('db.p', { keys: ['k'] }, [['a'], ['b'], ['c']]);
  return hms;
}

interface Shared {
  hms?: ScriptedMetastore;
  clock?: FakeClock;
  stream?: SharedStream;
  connector?: Connector;
  kerberos?: Kerberos;
}

/** A whole proxy in this process, on a fake clock, in front of a scripted metastore. */
export async function scenario(overrides: Record<string, string> = {}, shared: Shared = {}) {
  const { hms = await scriptedMetastore(), clock = new FakeClock(), ...others } = shared;
  const logs: any[] = [];
  const log = pino({ base: undefined }, { write: (line) => void logs.push(JSON.parse(line)) });
  const values = {
    'hive.metastore.uri': hms.uri,
    'thrift.listen': '127.0.0.1:0',
    'admin.listen': '127.0.0.1:0',
    'cache.freshness': 'ttl',
    ...overrides,
  };
  const app = await startApp(settingsOf(values), { clock, log, ...others });
  onTestFinished(() => app.close());
  const { parts } = app;
  const connect = (options?: ClientOptions) => Client.connect(app.thrift.port, options);
  /** On a connection of its own, as Trino does it. */
  const call = async (request: Request, user?: string) => {
    const client = await connect({ user });
    return client.call(request).finally(() => client.close());
  };
  const ok = async (request: Request, user?: string) => {
    const { value, error } = await call(request, user);
    if (error !== undefined) throw new Error(`${request[0]} failed: ${error}`);
    return value;
  };
  hms.takeCalls();

  return {
    ...{ app, parts, hms, clock, logs, connect, call, ok },
    admin: adminOf(`http://127.0.0.1:${app.admin.port}`),
    reload: (changes: Record<string, string>) => app.reload(settingsOf({ ...values, ...changes })),
    refreshed: () => until(() => parts.cache.pendingRefreshes === 0),
    /** Which of the reads the proxy answers from memory. Afterwards it has them all. Throws if one fails. */
    cached: async (...requests: Request[]) => {
      const answers: boolean[] = [];
      for (const request of requests) {
        const before = parts.callTimes.byOutcome.hit.count;
        const { error, field } = await call(request);
        const rule = ruleFor(request[0]);
        const notFound = field !== undefined && rule.kind === 'read' && field === rule.notFound;
        if (error !== undefined && !notFound) throw new Error(`${request[0]} failed: ${error}`);
        answers.push(parts.callTimes.byOutcome.hit.count > before);
      }
      return answers;
    },
    /** Sends a call, and resolves once the proxy has begun work on it. */
    begin: async (request: Request, user?: string) => {
      const client = await connect({ user });
      const { dispatcher } = parts;
      const begun = new Promise<void>((resolve) => {
        dispatcher.handle = (...args) => {
          Reflect.deleteProperty(dispatcher, 'handle');
          resolve();
          return dispatcher.handle(...args);
        };
      });
      const reply = client.call(request);
      reply.catch(() => {});
      await begun;
      return { client, reply };
    },
  };
}

export type Scenario = Awaited<ReturnType<typeof scenario>>;
