import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { adminOf } from '../support/admin.js';
import { freePort } from './ports.js';
import { Daemon, scratchFolder } from './process.js';

export const COMMAND = join(import.meta.dirname, '../../dist/cli/main.js');

export const setFlags = (settings: Record<string, string>) =>
  Object.entries(settings).flatMap(([key, value]) => ['--set', `${key}=${value}`]);

/** The built proxy as a process of its own. The test metastores let its user read their logs. */
export async function startProxy(
  metastoreUri: string,
  settings: Record<string, string> = {},
  more: {
    args?: string[];
    node?: string[];
    ports?: number[];
    entry?: string;
    environment?: object;
  } = {},
) {
  const [port, adminPort] = more.ports ?? [await freePort(), await freePort()];
  const folder = scratchFolder('proxy');
  const flags = setFlags({
    'hive.metastore.uri': metastoreUri,
    'hive.metastore.username': 'hms-cache',
    'thrift.listen': `127.0.0.1:${port}`,
    'admin.listen': `127.0.0.1:${adminPort}`,
    ...settings,
  });
  const args = [
    ...(more.node ?? []),
    more.entry ?? COMMAND,
    'serve',
    ...flags,
    ...(more.args ?? []),
  ];
  const daemon = new Daemon(process.execPath, args, join(folder, 'proxy.log'), {
    env: { ...process.env, ...more.environment },
  });
  await daemon.ready('hms-cache', () => daemon.log().includes('hms-cache is ready'));
  return {
    daemon,
    port,
    adminPort,
    uri: `thrift://127.0.0.1:${port}`,
    admin: adminOf(`http://127.0.0.1:${adminPort}`),
    async stop(signal?: NodeJS.Signals) {
      await daemon.stop(signal);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export type Proxy = Awaited<ReturnType<typeof startProxy>>;
