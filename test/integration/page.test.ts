import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { following } from '../support/following.js';
import * as hive from '../support/hive.js';
import { scenario } from '../support/scenario.js';
import { deferred } from '../support/scripted-metastore.js';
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
  const { admin, cached, clock, hms } = await scenario({ 'cache.freshness': 'events' });
  const { page, shows } = await open(admin.url);
  await shows('#empty', 'hive.metastore.uri');
  await shows('#freshness-note', 'DbNotificationListener');
  await cached(...Array(4).fill(hive.getTable('db.t')));
  clock.advance(5000);
  await shows(
    '#tiles',
    /^Calls saved75\.0%3 of 4 never.*Hit rate75\.0%.*MetastoreUp.*Freshnessttl/,
  );
  await shows('#caches', 'table475.0%25.0%1');
  await page.locator('#hit-chart svg[aria-label="Latest: 75%"]').waitFor();
  expect(await page.isHidden('#empty')).toBe(true);
  await hms.stop();
  clock.advance(5000);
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
  await shows('#lookup-result', /db\.p, partitioned by k.*partition200.*partitions: 2k=ak=b/);
  await tabTo('#flush-schema');
  await press('db', 'Tab', 'p', 'Tab', 'Tab', 'x=a', 'Enter');
  await shows('#flush-result', 'not a partition column');
  await page.keyboard.press('ControlOrMeta+a');
  await press('k=a', 'Enter');
  await shows('#flush-result', 'Flushed partition k=a of table db.p: 1 entry.');
  await shows('#lookup-result', /partitions: 1k=b$/);
  expect(await cached(...reads)).toEqual([true, false, true]);

  await tabTo('#flush-all');
  await press('Enter', 'Enter');
  expect(await cached(...reads)).toEqual([true, true, true]);
  await press('Enter', 'Tab', 'Enter');
  await shows('#flush-result', 'Flushed everything: 3 entries.');
  await shows('#lookup-result', 'It has not been read since a flush');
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

test('with only Iceberg reads flowing, it says why nothing is cached, and what to do', async () => {
  const { admin, hms, cached } = await scenario({ 'cache.freshness': 'events' });
  hms.put('db.ice', { parameters: { table_type: 'ICEBERG' } });
  await cached(...Array(6).fill(hive.getTable('db.ice')));
  const { page, shows } = await open(admin.url);
  await shows('#tiles', /^Calls saved0\.0%0 of 6/);
  await shows(
    '#obstacle',
    /100% of reads.*"iceberg".*DbNotificationListener.*cache.iceberg=trusted/,
  );
  await shows('#methods', /get_table_req6\sbypass/);
  await shows('#bypasses', 'iceberg: 6');
  expect(await page.isHidden('#empty')).toBe(true);
  await page.getByRole('button', { name: 'db.ice' }).click();
  await shows('#lookup-result', /Nothing of db.ice is cached.*"iceberg"/);
});

test('when the proxy cannot be reached, also behind an ingress, its figures are marked as old', async () => {
  const { page, shows } = await open((await scenario()).admin.url);
  await shows('#tiles', 'MetastoreUp');
  await page.route('**/v1/**', (route) =>
    route.fulfill({ status: 502, body: '<html>Bad Gateway' }),
  );
  await shows('#problem', /does not answer.*status 502.*figures below are old/);
  await page.unrouteAll();
  await page.route('**/v1/**', (route) => route.abort());
  await shows('#problem', /does not answer\. The figures below are old/);
  const look = () =>
    page.locator('.figure.good').evaluate((up) => getComputedStyle(up).textDecorationLine);
  expect(await look()).toBe('line-through');
  await page.unrouteAll();
  await page.locator('#problem').waitFor({ state: 'hidden' });
  expect(await look()).toBe('none');
});

test("a flush is named in the form's words while it runs and after, is sent once, and asks before a schema", async () => {
  const { admin, cached, logs } = await scenario();
  const { page, shows } = await open(admin.url);
  const button = page.getByRole('button', { name: 'Flush', exact: true });
  await cached(hive.getTable('db.t'), hive.getTable('db.p'));
  await page.fill('#flush-schema', 'db');
  await page.fill('#flush-table', 't');
  await button.dblclick({ delay: 100 });
  await shows('#flush-result', 'Flushed table db.t: 1 entry.');

  await page.fill('#flush-table', '');
  await page.fill('#flush-partition', 'k=a');
  await button.click();
  await shows('#flush-result', 'a partition needs Schema and Table');
  await page.fill('#flush-partition', '');
  await button.click();
  await shows('#confirm', 'Flush the whole schema db?');
  const gate = deferred();
  await page.route('**/flush_metadata_cache', (route) => gate.promise.then(() => route.continue()));
  await page.click('#confirm-yes');
  await shows('#flush-result', /^Flushing the whole schema db…$/);
  await page.fill('#flush-table', 'p');
  for (let press = 0; press < 2; press++) await page.keyboard.press('Enter');
  gate.resolve();
  await shows('#flush-result', 'Flushed table db.p, but nothing was cached');
  const flushed = logs.filter(({ msg }) => msg === 'Flushed');
  expect(flushed.map(({ scope }) => scope.table)).toEqual(['t', undefined, 'p']);
});

test('it follows the light and dark schemes', async () => {
  const { page } = await open((await scenario()).admin.url);
  const red = async (colorScheme: 'light' | 'dark') => {
    await page.emulateMedia({ colorScheme });
    return Number(
      /\d+/.exec(await page.evaluate(() => getComputedStyle(document.body).backgroundColor)),
    );
  };
  expect([(await red('light')) > 200, (await red('dark')) < 50]).toEqual([true, true]);
});

test('at 390 px nothing is cut off, chart labels keep their size, and a suggestion can be copied', async () => {
  const { admin, hms, cached } = await scenario();
  const name = 'db.a_table_with_a_rather_long_name_that_does_not_fit_on_a_phone';
  hms.put(name, { keys: ['k'], parameters: { numFiles: '50', totalSize: '50' } }, [['a']]);
  await cached(
    hive.getTable(name),
    hive.allPartitions(name),
    hive.partitionStatistics(name, ['k=a'], ['a']),
  );
  const { page, shows } = await open(admin.url);
  await page.setViewportSize({ width: 390, height: 800 });
  await page.reload();
  await page.getByRole('button', { name }).click();
  await shows('#lookup-result', 'partitionstatistics');
  const cutOff = await page.evaluate(() =>
    Array.from(document.querySelectorAll('html, section, #tiles > div'))
      .filter((box) => box.scrollWidth > box.clientWidth)
      .map((box) => box.textContent.slice(0, 30)),
  );
  expect(cutOff).toEqual([]);
  expect((await page.locator('#hit-chart text').first().boundingBox())!.height).toBeGreaterThan(11);

  await page.context().grantPermissions(['clipboard-read']);
  await page.getByRole('button', { name: 'Copy' }).first().click();
  await shows('#advice button', 'Copied');
  expect(await page.evaluate(() => navigator.clipboard.readText())).toMatch(
    /^SET SESSION.*\nALTER TABLE.*optimize;\s*$/,
  );
});
