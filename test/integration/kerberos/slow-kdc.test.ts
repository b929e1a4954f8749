import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Library } from '../../../src/identity/kerberos/library.js';
import { SystemKerberos } from '../../../src/identity/kerberos/system-kerberos.js';
import { FakeClock, MINUTE } from '../../support/fake-clock.js';
import { securedMetastore } from '../../support/scripted-kerberos.js';
import { full, HIVE_SERVICE, PROXY_SERVICE, startKdc } from '../../systems/kdc.js';
import type { Kdc } from '../../systems/kdc.js';
import { startSecuredProxy } from '../../systems/secured.js';

let kdc: Kdc;
beforeAll(async () => void (kdc = await startKdc()));
afterAll(() => kdc?.stop());

function hang() {
  kdc.signal('SIGSTOP');
  onTestFinished(() => void kdc.signal('SIGCONT'));
}

test('while the KDC hangs, a ticket serves until it ends, even if it or another was refused', async () => {
  const clock = new FakeClock();
  const keytab = kdc.keytab('alice');
  const options = {
    clock,
    timeout: 1000,
    principal: full('alice'),
    clientKeytab: keytab,
    serviceKeytab: keytab,
  };
  const kerberos = new SystemKerberos(await Library.load(), options);
  for (const service of [HIVE_SERVICE, PROXY_SERVICE]) await kerberos.initiate(service);
  hang();
  kerberos.distrust(PROXY_SERVICE);
  clock.advance(9 * 60 * MINUTE);
  for (const service of [PROXY_SERVICE, HIVE_SERVICE, HIVE_SERVICE])
    await kerberos.initiate(service);
  clock.advance(60 * MINUTE);
  const late = kerberos.initiate(HIVE_SERVICE);
  clock.advance(1000);
  await expect(late).rejects.toThrow('the KDC did not answer within 1000 ms');
});

test('the proxy stops without waiting for a KDC that hangs', async () => {
  hang();
  const proxy = await startSecuredProxy(kdc, (await securedMetastore()).uri);
  onTestFinished(() => proxy.stop());
  // The library would give up after some 25 seconds.
  proxy.daemon.child.kill();
  await expect.poll(() => proxy.daemon.child.exitCode, { timeout: 10_000 }).toBe(0);
});
