import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { installConda, installPythonKerberos } from './install.js';
import { testJava } from './metastore.js';
import { Daemon, QUICK_JVM, scratchFolder } from './process.js';

/** Runs a script of `python/` that takes one request a line and answers on descriptor 3. */
async function startWorker(script: string, args: string[], environment: object) {
  const python = join(await installConda('python'), 'bin/python');
  const folder = scratchFolder('python');
  const env = {
    ...process.env,
    JAVA_HOME: dirname(dirname(await testJava())),
    PYSPARK_PYTHON: python,
    PYTHONPATH: await installPythonKerberos(),
    SPARK_LOCAL_IP: '127.0.0.1',
    ...environment,
  };
  const path = join(import.meta.dirname, 'python', script);
  const daemon = new Daemon(python, ['-B', path, ...args], join(folder, 'worker.log'), {
    cwd: folder,
    env,
    pipes: true,
  });
  const answers = createInterface(daemon.child.stdio[3] as Readable)[Symbol.asyncIterator]();
  return {
    ask: async (...request: unknown[]) => {
      daemon.child.stdin!.write(`${JSON.stringify(request)}\n`);
      const { done, value } = await answers.next();
      if (done) throw new Error(`${script} ended:\n${daemon.log().slice(-3000)}`);
      const { result, error } = JSON.parse(value);
      if (error !== undefined) throw new Error(error);
      return result;
    },
    stop: async () => {
      daemon.child.stdin!.end();
      await daemon.exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** Unmodified Spark, with its built-in Hive 2.3 client. */
export async function startSpark(
  metastoreUri: string,
  warehouse: string,
  { settings = {}, environment = {} } = {},
) {
  const all = { 'spark.driver.extraJavaOptions': QUICK_JVM.join(' '), ...settings };
  const args = [metastoreUri, warehouse, JSON.stringify(all)];
  const { ask, stop } = await startWorker('spark.py', args, environment);
  return { sql: (statement: string): Promise<any[][]> => ask('sql', statement), stop };
}

export type Spark = Awaited<ReturnType<typeof startSpark>>;

export function startPyIceberg(
  metastoreUri: string,
  warehouse: string,
  { settings = {}, environment = {} } = {},
) {
  return startWorker(
    'iceberg.py',
    [metastoreUri, warehouse, JSON.stringify(settings)],
    environment,
  );
}
