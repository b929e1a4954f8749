import { expect, test } from 'vitest';
import { ROOT } from '../support/files.js';
import { freePort } from '../systems/ports.js';
import { run } from '../systems/process.js';

const FIRST_PORT_THAT_THE_KERNEL_PICKS = 32_768;

test('a port for a test is not one that the kernel gives out, and is not given twice', async () => {
  const first = await freePort();
  const others = await Promise.all(Array.from({ length: 20 }, () => freePort(first)));
  expect(new Set([first, ...others]).size).toBe(21);
  expect(Math.max(first, ...others)).toBeLessThan(FIRST_PORT_THAT_THE_KERNEL_PICKS);
});

test('another process does not get a port that is claimed, though nothing listens on it', async () => {
  const port = await freePort();
  const script = `import { freePort } from './test/systems/ports.ts';
    console.log(String(await freePort(${port})));`;
  const flags = ['--import', 'tsx', '--input-type=module', '--eval', script];
  const other = Number(await run(process.execPath, flags, { cwd: ROOT }));
  expect(other).toBeGreaterThan(0);
  expect(other).not.toBe(port);
});
