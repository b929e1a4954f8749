import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { testJava } from './metastore.js';
import { QUICK_JVM } from './process.js';
import { icebergClassPath } from './service.js';

/** Iceberg's Java catalog, which takes many actions at once: see `hive/IcebergWriter.java`. */
export async function startJavaIceberg() {
  const source = join(import.meta.dirname, 'hive', 'IcebergWriter.java');
  const options = [...QUICK_JVM, '-Xmx2g'];
  const child = spawn(await testJava(), [...options, '-cp', await icebergClassPath(), source], {
    stdio: ['pipe', 'pipe', 'ignore'],
  });
  const waiting = new Map<string, (outcome: string, text: string) => void>();
  createInterface(child.stdout).on('line', (line) => {
    const [mark, serial, outcome, text] = line.split('\t');
    if (mark === 'answer') waiting.get(serial)!(outcome, text);
  });
  child.on('exit', () => waiting.forEach((settle) => settle('error', 'Java has ended')));
  return {
    ask: (action: string, uri: string, name: string, argument: unknown = '') =>
      new Promise<string>((resolve, reject) => {
        const serial = String(waiting.size);
        waiting.set(serial, (outcome, text) =>
          outcome === 'ok' ? resolve(text) : reject(new Error(text)),
        );
        child.stdin.write(`${[serial, action, uri, name, argument].join('\t')}\n`);
      }),
    stop: () => void child.stdin.end(),
  };
}

export type JavaIceberg = Awaited<ReturnType<typeof startJavaIceberg>>;
