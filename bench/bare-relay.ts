// The limit for a miss: a server that only passes bytes on. Usage: PORT METASTORE_PORT
import net from 'node:net';
import { tuneRuntime } from '../src/runtime/tuning.js';

tuneRuntime();
const [port, metastorePort] = process.argv.slice(2).map(Number);

net
  .createServer({ noDelay: true }, (client) => {
    const metastore = net.connect({ port: metastorePort, host: '127.0.0.1', noDelay: true });
    client.on('error', () => metastore.destroy());
    metastore.on('error', () => client.destroy());
    client.pipe(metastore).pipe(client);
  })
  .listen({ port, host: '127.0.0.1' });
