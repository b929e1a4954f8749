import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/files.js';
import { run, scratchFolder } from './process.js';

/** Builds an earlier commit of this project in a scratch folder. */
export async function buildCommit(commit: string) {
  const root = scratchFolder('release');
  await run('git', ['archive', '-o', join(root, 'source.tar'), commit], { cwd: ROOT });
  await run('tar', ['-xf', 'source.tar'], { cwd: root });
  await run('npm', ['ci'], { cwd: root });
  return {
    root,
    entry: join(root, 'dist/cli/main.js'),
    stop: () => rmSync(root, { recursive: true, force: true }),
  };
}
