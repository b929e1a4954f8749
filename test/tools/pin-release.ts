// Usage: COMMIT. Records what that release offers, so that a test can hold later ones to it.
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/files.js';
import { publicSurface } from '../support/public-surface.js';
import { buildCommit } from '../systems/release.js';

const [commit] = process.argv.slice(2);
const release = await buildCommit(commit);
const pinned = join(ROOT, 'test/releases', commit);
writeFileSync(`${pinned}.txt`, `${(await publicSurface(release.root)).join('\n')}\n`);
copyFileSync(join(release.root, 'config/full.properties'), `${pinned}.properties`);
release.stop();
