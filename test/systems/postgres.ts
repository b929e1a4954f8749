import { spawn } from 'node:child_process';
import { chownSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { freePort } from './ports.js';
import { Daemon, run, scratchFolder } from './process.js';

const POSTGRES_HOME = '/usr/lib/postgresql';

/** Debian's PostgreSQL, with an empty database. It will not run as root. */
export async function startPostgres() {
  if (!existsSync(POSTGRES_HOME))
    throw new Error("PostgreSQL was not found. Install Debian's postgresql package.");
  const bin = join(POSTGRES_HOME, readdirSync(POSTGRES_HOME).sort().at(-1)!, 'bin');
  const [folder, port] = [scratchFolder('postgres'), String(await freePort())];
  const uid = process.getuid!() || Number(await run('id', ['-u', 'postgres']));
  chownSync(folder, uid, -1);
  const options = { uid, cwd: folder };
  await run(
    join(bin, 'initdb'),
    ['-D', 'data', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--locale=C', '--no-sync'],
    options,
  );
  const args = ['-D', 'data', '-p', port, '-h', '127.0.0.1', '-k', '', '-F'];
  const daemon = new Daemon(join(bin, 'postgres'), args, join(folder, 'log'), options);
  await daemon.ready('PostgreSQL', () => daemon.log().includes('ready to accept'));

  const psql = spawn(
    join(bin, 'psql'),
    ['-XAtq', '-v', 'ON_ERROR_STOP=1', '-h', '127.0.0.1', '-p', port, '-U', 'postgres'],
    { stdio: ['pipe', 'pipe', 'inherit'] },
  );
  const lines = createInterface(psql.stdout)[Symbol.asyncIterator]();
  return {
    url: `jdbc:postgresql://127.0.0.1:${port}/postgres?user=postgres` as const,
    pid: daemon.child.pid!,
    /** Runs a query that gives one value. */
    async value(query: string) {
      psql.stdin.write(`${query};\n`);
      const { done, value } = await lines.next();
      if (done) throw new Error(`psql ended on: ${query}`);
      return value;
    },
    async stop() {
      psql.stdin.end();
      await daemon.stop('SIGINT');
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export type Postgres = Awaited<ReturnType<typeof startPostgres>>;
