import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { following } from '../support/following.js';
import * as hive from '../support/hive.js';
import { scenario } from '../support/scenario.js';
import { launchChromium } from '../systems/browser.js';

let browser: Browser;
beforeAll(async () => void (browser = await launchChromium()));
afterAll(() => browser?.close());

/** Any script error, policy violation or request to another origin fails the test. */
async function open(url: string) {
  const page = await browser.newPage();
  page.setDefaultTimeout(15_000);
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on(
    'console',
    (message) => message.text().includes('Content Security') && faults.push(message.text()),
  );
  page.on('request', (request) => !request.url().startsWith(url) && faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  const shows = (selector: string, hasText: string | RegExp) =>
    page.locator(selector, { hasText }).waitFor();
  return { page, shows };
}

test('an empty proxy says what to do, and the figures appear with the first reads', async () => {
  const { admin, cached, clock, hms, parts } = await scenario({ 'cache.freshness': 'events' });
  const { page, shows } = await open(admin.url);
  await shows('#empty', 'hive.metastore.uri');
  await shows('#freshness-note', 'DbNotificationListener');
  await cached(...Array(4).fill(hive.getTable('db.t')));
  clock.advance(5000);
  await shows('#tiles', /Hit rate75\.0%.*Calls saved3.*MetastoreUp.*Freshnessttl/);
  await shows('#caches', 'table475.0%25.0%1');
  await page.locator('#hit-chart svg[aria-label="Latest: 75%"]').waitFor();
  expect(await page.isHidden('#empty')).toBe(true);
  await hms.stop();
  await parts.upstream.probeAll();
  await shows('#tiles', /MetastoreDown.*ECONNREFUSED/);
});

test('by keyboard alone: enter the token, look a table up, flush a partition, and flush everything after confirming', async () => {
  const { admin, cached } = await scenario({ 'admin.token': 'abc' });
  const reads = [
    hive.getTable('db.p'),
    hive.getPartitions('db.p', ['k=a']),
    hive.getPartitions('db.p', ['k=b']),
  ];
  await cached(...reads);
  const { page, shows } = await open(admin.url);
  const press = async (...keys: string[]) => {
    for (const key of keys)
      await (/^(Tab|Enter|Escape)$/.test(key) ? page.keyboard.press(key) : page.keyboard.type(key));
  };
  const tabTo = async (selector: string) => {
    for (let step = 0; step < 30 && !(await page.locator(`${selector}:focus`).count()); step++)
      await press('Tab');
  };
  await shows('#problem', 'has an admin token');
  await press('Tab', 'wrong', 'Enter');
  await shows('#problem', 'token is wrong');
  await press('abc', 'Enter');
  await shows('#most-read', 'db.p');

  await tabTo('#most-read button');
  await press('Enter');
  await shows('#lookup-result', /db\.p, partitioned by k.*partition200/);
  await tabTo('#flush-schema');
  await press('db', 'Tab', 'p', 'Tab', 'Tab', 'x=a', 'Enter');
  await shows('#flush-result', 'not a partition column');
  await page.keyboard.press('ControlOrMeta+a');
  await press('k=a', 'Enter');
  await shows('#flush-result', 'Flushed 1 entry');
  expect(await cached(...reads)).toEqual([true, false, true]);

  await tabTo('#flush-all');
  await press('Enter', 'Enter');
  expect(await cached(...reads)).toEqual([true, true, true]);
  await press('Enter', 'Tab', 'Enter');
  await shows('#flush-result', 'Flushed 3 entries');
});

test('names from clients stay text, in the tables and in the workload report', async () => {
  const { admin, hms, ok } = await scenario();
  const name = '<img src=x onerror=alert(1)>';
  hms.put(`db.${name}`, { keys: ['<b>k</b>'], parameters: { numFiles: '50', totalSize: '50' } }, [
    ['a'],
  ]);
  await ok(hive.getTable(`db.${name}`));
  await ok(hive.allPartitions(`db.${name}`));
  const { page, shows } = await open(admin.url);
  await page.getByRole('button', { name: `db.${name}` }).click();
  await shows('#lookup-result', '<b>k</b>');
  await page.fill('#advice-workers', '7');
  await page.getByRole('button', { name: 'Show report' }).click();
  await shows('#advice', 'With 7 workers');
  await shows('#advice', `"db"."${name}" EXECUTE optimize`);
  expect(await page.locator('img, b').count()).toBe(0);
});

test('it says why strict is not in force', async () => {
  const { shows } = await open((await following('strict', { version: '3.0' })).admin.url);
  await shows('#tiles', /bypass.*set to strict.*log not exact/);
  await shows('#freshness-note', /not Hive 3\.1 to 4\.2.*every read to the metastore/);
});

test('it follows the light and dark schemes, and fits a phone', async () => {
  const { page, shows } = await open((await scenario()).admin.url);
  await page.setViewportSize({ width: 375, height: 700 });
  await shows('#tiles', 'Memory');
  const red = async (colorScheme: 'light' | 'dark') => {
    await page.emulateMedia({ colorScheme });
    return Number(
      /\d+/.exec(await page.evaluate(() => getComputedStyle(document.body).backgroundColor)),
    );
  };
  expect([(await red('light')) > 200, (await red('dark')) < 50]).toEqual([true, true]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
});
