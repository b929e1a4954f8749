import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { installConda } from './install.js';
import { accepts, Daemon, freePort, scratchFolder } from './process.js';

/** It keeps nothing on disk, so a restart loses the stream. */
export async function startValkey() {
  const server = join(await installConda('tools'), 'bin/valkey-server');
  const [folder, port, password] = [scratchFolder('valkey'), await freePort(), 'valkey-password'];
  const args = [
    '--port',
    String(port),
    '--bind',
    '127.0.0.1',
    '--save',
    '',
    '--requirepass',
    password,
  ];
  const launch = () =>
    new Daemon(server, args, join(folder, 'valkey.log'), { cwd: folder }).ready('Valkey', () =>
      accepts(port),
    );
  let daemon = await launch();
  return {
    url: `valkey://:${password}@127.0.0.1:${port}`,
    password,
    signal: (signal: NodeJS.Signals) => daemon.child.kill(signal),
    kill: () => daemon.stop(),
    async restart() {
      await daemon.stop();
      daemon = await launch();
    },
    async stop() {
      await daemon.stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
