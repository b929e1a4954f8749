import { execFile } from 'node:child_process';
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import type { Client, Request } from '../../support/client.js';
import { withTicket, withToken } from '../../support/sasl.js';
import { full, HIVE_SERVICE, krb5Conf, PROXY_SERVICE, startKdc } from '../../systems/kdc.js';
import type { Kdc } from '../../systems/kdc.js';
import { freePort } from '../../systems/ports.js';
import { eventually } from '../../systems/process.js';
import { COMMAND, setFlags } from '../../systems/proxy.js';
import { startSecuredMetastore, startSecuredProxy } from '../../systems/secured.js';
import type { SecuredHive } from '../../systems/secured.js';

const LIFETIME_SECONDS = 4;
const READ: Request = ['get_all_databases', {}];

let kdc: Kdc;
let hms: SecuredHive;
let second: SecuredHive;

beforeAll(async () => {
  kdc = await startKdc({ ticketSeconds: LIFETIME_SECONDS });
  const options = { version: '3.1', protection: 'privacy', database: 'postgres' } as const;
  const settings = {
    'hive.cluster.delegation.token.renew-interval': `${LIFETIME_SECONDS}s`,
    'hadoop.proxyuser.hms-cache.users': 'alice,bob',
  };
  hms = await startSecuredMetastore(kdc, { ...options, settings });
  second = await startSecuredMetastore(kdc, { ...options, host: '127.0.0.1', beside: hms });
});
afterAll(async () => {
  await second?.stop();
  await Promise.all([hms?.stop(), kdc?.stop()]);
});

async function start(settings: Record<string, string> = {}, uri = hms.uri) {
  const proxy = await startSecuredProxy(kdc, uri, settings);
  onTestFinished(() => proxy.stop());
  return { ...proxy, as: (user: string) => withTicket(proxy.port, kdc.user(user), PROXY_SERVICE) };
}

/** Makes a write, and then an exception, after which the proxy must open a new connection. */
async function write(client: Client, name: string) {
  await client.ok(['create_database', { 1: { 1: name } }]);
  expect((await client.call(['create_database', { 1: { 1: name } }])).error).toMatch(
    /already exists/,
  );
}

describe('check names the broken link', () => {
  const check = (
    settings: Record<string, string>,
    { env = {}, node = [] as string[], user = 'alice' } = {},
  ) => {
    const own = kdc.clientSettings('hms-cache/localhost', 'hive');
    const flags = setFlags({ 'hive.metastore.uri': hms.uri, ...own, ...settings });
    const args = [...node, COMMAND, 'check', '--user', user, ...flags];
    return new Promise<string>((done) =>
      execFile(process.execPath, args, { env: { ...process.env, ...env } }, (error, out, errors) =>
        done(`${out}${errors}exit ${error?.code ?? 0}`),
      ),
    );
  };
  const failure = (pattern: RegExp) => new RegExp(`${pattern.source}.*exit 1$`, 's');

  test('none', async () => {
    const output = await check({ 'hive.metastore.uri': `${hms.uri},${second.uri}` });
    expect(output.match(/lets the proxy act as alice/g)).toHaveLength(2);
    expect(output).toMatch(/uses privacy, but .* lets clients choose authentication/);
    expect(output).toMatch(/event log is (usable|on).*exit 0$/s);
  });

  test('no library, which only Kerberos needs', async () => {
    const node = ['--no-addons'];
    expect(await check({}, { node })).toMatch(
      failure(/needs the npm package koffi and .*libgssapi/),
    );
    const own = Object.keys(kdc.clientSettings('', '')).map((key) => [key, '']);
    const plain = { ...Object.fromEntries(own), 'hive.metastore.authentication.type': 'NONE' };
    expect(await check(plain, { node })).toMatch(failure(/settings are valid.*is not KERBEROS/));
  });

  test.each([
    [
      'an unreadable keytab',
      () => ({ 'hive.metastore.client.keytab': kdc.folder }),
      /keytab cannot be read/,
    ],
    [
      'a file that is no keytab',
      () => ({ 'thrift.kerberos.keytab': kdc.environment.KRB5_CONFIG }),
      /has no keys/,
    ],
    [
      'a principal that is not in it',
      () => ({ 'hive.metastore.client.principal': full('bob') }),
      /has no key for bob@/,
    ],
    [
      'an unknown service',
      () => ({ 'hive.metastore.service.principal': full('hms/_HOST') }),
      /hms\/localhost.*does not know the service/,
    ],
    [
      'the wrong service',
      () => ({ 'hive.metastore.service.principal': full('trino/_HOST') }),
      /service.principal may be wrong/,
    ],
  ])('%s', async (_, settings, pattern) => {
    expect(await check(settings())).toMatch(failure(pattern));
  });

  test('missing proxy-user rights', async () => {
    expect(await check({}, { user: 'eve' })).toMatch(
      failure(/act as "eve".*hadoop.proxyuser.hms-cache.hosts/),
    );
  });

  test('an unreachable KDC, a broken krb5.conf and no replay cache', async () => {
    const KRB5_CONFIG = join(kdc.folder, 'other.conf');
    writeFileSync(KRB5_CONFIG, krb5Conf(await freePort()));
    expect(await check({}, { env: { KRB5_CONFIG } })).toMatch(failure(/KDC cannot be reached/));
    writeFileSync(KRB5_CONFIG, '[realms\n');
    expect(await check({}, { env: { KRB5_CONFIG } })).toMatch(
      failure(/krb5.conf cannot be read or parsed/),
    );
    expect(await check({}, { env: { KRB5RCACHEDIR: '/no/such' } })).toMatch(
      failure(/KRB5RCACHEDIR/),
    );
  });

  test.each(['+1h', '-1h'])('a clock that is off by %s', async (FAKETIME) => {
    const env = { LD_PRELOAD: kdc.fakeTimeLibrary, FAKETIME, FAKETIME_DONT_FAKE_MONOTONIC: '1' };
    expect(await check({}, { env })).toMatch(failure(/clock skew/));
  });
});

test('traffic outlives several lifetimes of tickets and tokens, and a rotation of the keytab', async () => {
  const proxy = await start();
  const kept = await proxy.as('bob');
  const logins = () =>
    kdc.log().match(/AS_REQ.*ISSUE.* hms-cache\/localhost@\S+ for krbtgt/g)!.length;
  let writes = 0;
  const outlive = async (renewals: number) => {
    const wanted = logins() + renewals;
    while (logins() < wanted) {
      const fresh = await proxy.as('alice');
      for (const client of [fresh, kept]) await write(client, `long_${writes++}`);
      fresh.close();
    }
  };
  await outlive(3);
  await kdc.admin(`ktadd -k ${kdc.keytab('hms-cache/localhost')} hms-cache/localhost`);
  await outlive(2);
  expect(await proxy.admin.metric('client_rejections_total')).toBe(0);
  expect(await proxy.admin.metric('freshness_mode{mode="events"}')).toBe(1);
  await proxy.stop();
  const direct = await withTicket(hms.port, kdc.user('eve'), HIVE_SERVICE);
  expect(await direct.ok(['get_databases', { 1: 'long_*' }])).toHaveLength(writes);
  direct.close();
});

test('an expired token is refused', async () => {
  const proxy = await start();
  const token = await (
    await proxy.as('alice')
  ).ok(['get_delegation_token', { 1: 'alice', 2: 'alice' }]);
  await eventually('its end', () =>
    withToken(hms.port, token).then(
      (client) => client.close(),
      () => true,
    ),
  );
  await expect(withToken(proxy.port, token)).rejects.toThrow(/cancelled or expired/);
});

test.each(['hangs', 'is dead'])(
  'while the KDC %s, hits go on, and misses fail until it is back',
  async (fault) => {
    const proxy = await start({
      'hive.metastore.thrift.client.connect-timeout': '1s',
      'cache.freshness': 'strict',
    });
    const client = await proxy.as('alice');
    await write(client, `before_${fault.at(-1)}`);
    const isHit = async () => {
      const before = await proxy.admin.metric('hits_total');
      await client.ok(READ);
      return (await proxy.admin.metric('hits_total')) > before;
    };
    await eventually('a hit', isHit);
    await (fault === 'hangs' ? kdc.signal('SIGSTOP') : kdc.kill());
    // It fails at the metastore too, so each attempt needs a new connection.
    const attempt = async () =>
      (await client.call(['cancel_delegation_token', { 1: 'none' }])).error;
    try {
      await eventually('the tickets to end', async () =>
        /got no ticket/.test(String(await attempt())),
      );
      for (let round = 0; round < 5; round++) {
        expect(await attempt()).toMatch(/hms-cache: .*got no ticket/);
        expect(await isHit()).toBe(true);
      }
      expect(await proxy.admin.metric('upstream_up')).toBe(1);
    } finally {
      await (fault === 'hangs' ? kdc.signal('SIGCONT') : kdc.revive());
    }
    await eventually(
      'new tickets',
      async () => !/got no ticket/.test(String(await attempt())),
      10_000,
    );
    await write(client, `after_${fault.at(-1)}`);
  },
);

test('clients may have tickets for another principal than the proxy uses toward the metastore', async () => {
  const keytab = join(kdc.folder, 'balancer.keytab');
  copyFileSync(kdc.keytab('trino/localhost'), keytab);
  const proxy = await start({ 'thrift.kerberos.keytab': keytab });
  await (await withTicket(proxy.port, kdc.user('bob'), full('trino/localhost'))).ok(READ);
  await expect(proxy.as('bob')).rejects.toThrow(/another service/);
});

test('each metastore is reached under its own _HOST and with its own tokens', async () => {
  const proxy = await start({}, `${hms.uri},${second.uri}`);
  const client = await proxy.as('alice');
  await write(client, 'on_first');
  await hms.kill();
  await write(client, 'on_second');
  expect(hms.usersOf(/on_first/)).toEqual([full('alice')]);
  expect(second.usersOf(/on_second/)).toEqual([full('alice')]);
});
