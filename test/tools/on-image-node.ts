// Runs Vitest, with the given arguments, on the major version of Node that the Dockerfile uses.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { ROOT } from '../support/files.js';
import { installConda } from '../systems/install.js';
import { run } from '../systems/process.js';

const bin = join(await installConda('node22'), 'bin');
const [, wanted] = /^FROM node:(\d+)/m.exec(readFileSync(join(ROOT, 'Dockerfile'), 'utf8'))!;
const found = await run(join(bin, 'node'), ['--version']);
if (!found.startsWith(`v${wanted}.`))
  throw new Error(`The image has Node ${wanted}, but the tests have ${found}`);

const env = { ...process.env, PATH: bin + delimiter + process.env.PATH };
const vitest = [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', ...process.argv.slice(2)];
process.exitCode = spawnSync(join(bin, 'node'), vitest, { env, stdio: 'inherit' }).status ?? 1;
