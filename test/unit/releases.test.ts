import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../src/config/load.js';
import { ROOT } from '../support/files.js';
import { publicSurface } from '../support/public-surface.js';

const FOLDER = join(ROOT, 'test/releases');
const RELEASES = readdirSync(FOLDER).flatMap((name) => /^(.*)\.txt$/.exec(name)?.[1] ?? []);

describe.each(RELEASES)('a program written against %s keeps working', (release) => {
  test('its commands, flags, settings, routes, reply fields and metric series are all still there', async () => {
    const pinned = readFileSync(join(FOLDER, `${release}.txt`), 'utf8')
      .trim()
      .split('\n');
    const current = new Set(await publicSurface(ROOT));
    expect(pinned.length).toBeGreaterThan(500);
    expect(pinned.filter((line) => !current.has(line))).toEqual([]);
  });

  test('its full sample of settings still loads', () => {
    const file = join(FOLDER, `${release}.properties`);
    expect(loadSettings({ file, environment: {}, flags: [] }).settings['cache.freshness']).toBe(
      'events',
    );
  });
});
