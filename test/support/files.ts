import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { scratchFolder } from '../systems/process.js';

export const ROOT = join(import.meta.dirname, '../..');

/** Removed when the test ends. */
export function temporaryFolder() {
  const folder = scratchFolder('test');
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
