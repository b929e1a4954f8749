import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';

// The kernel picks ports from 32768 up for outgoing connections and for `listen(0)`, so any
// process may be given one of those at any moment. These ports, and their claims, lie below that.
const FIRST_PORT = 20_000;
const PORT_COUNT = 6000;

function tryToListen(port: number) {
  return new Promise<net.Server | undefined>((resolve, reject) => {
    const server = net.createServer().listen(port, '127.0.0.1', () => resolve(server));
    server.on('error', (error: NodeJS.ErrnoException) =>
      error.code === 'EADDRINUSE' ? resolve(undefined) : reject(error),
    );
  });
}

/**
 * A port that no other test gets while this process lives, so a server can start on it late, or
 * stop and start again. The claim on it is a listener `PORT_COUNT` higher, which the kernel grants
 * to one process only and takes back however that process ends.
 */
export async function freePort(searchFrom = FIRST_PORT + randomInt(PORT_COUNT)) {
  for (let step = 0; step < PORT_COUNT; step++) {
    const port = FIRST_PORT + ((searchFrom - FIRST_PORT + step) % PORT_COUNT);
    const claim = await tryToListen(port + PORT_COUNT);
    const probe = claim?.unref() && (await tryToListen(port));
    if (!probe) continue;
    await once(probe.close(), 'close');
    return port;
  }
  throw new Error(`All ${PORT_COUNT} ports from ${FIRST_PORT} up are in use or claimed`);
}

export function accepts(port: number) {
  return new Promise<boolean>((resolve) => {
    const socket = net.connect(port, '127.0.0.1', () => {
      socket.destroy();
      resolve(true);
    });
    socket.on('error', () => resolve(false));
  });
}
