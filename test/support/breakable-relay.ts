import { once } from 'node:events';
import net from 'node:net';

/** A TCP relay that can go silent, as a network partition does. `watch` is given each client's socket. */
export async function startBreakableRelay(port: number, watch?: (client: net.Socket) => void) {
  const sockets = new Set<net.Socket>();
  let broken = false;
  const server = net.createServer((client) => {
    const target = net.connect(port, '127.0.0.1');
    for (const [from, to] of [
      [client, target],
      [target, client],
    ]) {
      sockets.add(from.setNoDelay(true).on('error', () => {}));
      from
        .on('data', (chunk) => to.write(chunk))
        .on('close', () => (sockets.delete(from), to.end()));
      if (broken) from.pause();
    }
    watch?.(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    port: (server.address() as net.AddressInfo).port,
    /** What is sent meanwhile arrives late, once it is mended. */
    setBroken(state: boolean) {
      broken = state;
      for (const socket of sockets) void (state ? socket.pause() : socket.resume());
    },
    stop() {
      for (const socket of sockets) socket.destroy();
      server.close();
    },
  };
}
