import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { accepts, Daemon, freePort, scratchFolder } from '../test/systems/process.js';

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
  const stop = async () => {
    await daemon.stop();
    rmSync(folder, { recursive: true, force: true });
  };
  return { port, uri: `thrift://127.0.0.1:${port}`, stop };
}

/** Stops what was started, last first. */
export class Started {
  readonly #all: { stop(): unknown }[] = [];

  async add<Server extends { stop(): unknown }>(starting: Server | Promise<Server>) {
    const server = await starting;
    this.#all.unshift(server);
    return server;
  }

  async stop() {
    for (const server of this.#all.splice(0)) await server.stop();
  }
}
