import { chromium } from 'playwright-core';
import { run } from './process.js';

const QUIET = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
];

export async function launchChromium() {
  const found = await run('sh', ['-c', 'command -v chromium']).catch(() => {
    throw new Error('chromium was not found on the PATH. Install it to test the page.');
  });
  return chromium.launch({ executablePath: found.trim(), args: QUIET });
}
