// Node's limit: a server that answers each call with stored bytes. Usage: PORT METASTORE_PORT
import net from 'node:net';
import { tuneRuntime } from '../src/runtime/tuning.js';
import { MessageReader } from '../src/wire/message-reader.js';
import { encodeMessage } from '../src/wire/message-writer.js';
import type { Message } from '../src/wire/protocol.js';
import { Client } from '../test/support/client.js';

tuneRuntime();
const [port, metastorePort] = process.argv.slice(2).map(Number);
const replies = new Map<string, Buffer>();
const metastore = await Client.connect(metastorePort);

async function learn(call: Message) {
  const { type, body } = await metastore.send(call.name, call.body);
  const reply = encodeMessage({ ...call, type, body });
  replies.set(encodeMessage(call).toString('latin1'), reply);
  return reply;
}

net
  .createServer({ noDelay: true }, (socket) => {
    let reader: MessageReader | undefined;
    socket.on('error', () => {});
    socket.on('data', (chunk) => {
      const stored = replies.get(chunk.toString('latin1'));
      if (stored) return void socket.write(stored);
      reader ??= new MessageReader(1 << 20, (call) => {
        const known = replies.get(encodeMessage(call as Message).toString('latin1'));
        if (known) socket.write(known);
        else void learn(call as Message).then((reply) => socket.write(reply));
      });
      reader.push(chunk);
    });
  })
  .listen({ port, host: '127.0.0.1', backlog: 4096 });
