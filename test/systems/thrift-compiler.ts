import { join } from 'node:path';
import { installConda } from './install.js';
import { run } from './process.js';

export async function compileThrift(into: string) {
  const compiler = join(await installConda('tools'), 'bin/thrift');
  const idl = join(import.meta.dirname, '../../thrift/metastore.thrift');
  await run(compiler, ['--gen', 'js:node,es6,ts', '-out', into, idl]);
}
