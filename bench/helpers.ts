import { chownSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { accepts, Daemon, freePort, run, scratchFolder } from '../test/systems/process.js';

const POSTGRES_HOME = '/usr/lib/postgresql';

function stopper(daemon: Daemon, folder: string, signal?: NodeJS.Signals) {
  return async () => {
    await daemon.stop(signal);
    rmSync(folder, { recursive: true, force: true });
  };
}

/** Runs one of the benchmark's servers as a process of its own. */
export async function startScript(script: string, ...args: number[]) {
  const [folder, port] = [scratchFolder('bench'), await freePort()];
  const command = [
    '--import',
    'tsx',
    join(import.meta.dirname, script),
    ...[port, ...args].map(String),
  ];
  const daemon = await new Daemon(process.execPath, command, join(folder, 'log')).ready(
    script,
    () => accepts(port),
  );
  return { port, uri: `thrift://127.0.0.1:${port}`, stop: stopper(daemon, folder) };
}

/** Debian's PostgreSQL, with an empty database. It will not run as root. */
export async function startPostgres() {
  let bin: string;
  try {
    bin = join(POSTGRES_HOME, readdirSync(POSTGRES_HOME).sort().at(-1)!, 'bin');
  } catch {
    throw new Error("PostgreSQL was not found. Install Debian's postgresql package.");
  }
  const [folder, port] = [scratchFolder('postgres'), await freePort()];
  const uid = process.getuid!() || Number(await run('id', ['-u', 'postgres']));
  chownSync(folder, uid, -1);
  const options = { uid, cwd: folder };
  await run(
    join(bin, 'initdb'),
    ['-D', 'data', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--locale=C'],
    options,
  );
  const args = ['-D', 'data', '-p', String(port), '-h', '127.0.0.1', '-k', '', '-F'];
  const daemon = new Daemon(join(bin, 'postgres'), args, join(folder, 'log'), options);
  await daemon.ready('PostgreSQL', () => daemon.log().includes('ready to accept'));
  return {
    url: `jdbc:postgresql://127.0.0.1:${port}/postgres?user=postgres` as const,
    stop: stopper(daemon, folder, 'SIGINT'),
  };
}

/** Stops what was started, last first. */
export class Started {
  readonly #all: { stop(): Promise<unknown> }[] = [];

  async add<Server extends { stop(): Promise<unknown> }>(starting: Promise<Server>) {
    const server = await starting;
    this.#all.unshift(server);
    return server;
  }

  async stop() {
    for (const server of this.#all.splice(0)) await server.stop();
  }
}
