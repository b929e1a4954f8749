import type { AddressInfo } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { createAdminServer } from '../admin/admin-server.js';
import { EVERYTHING } from '../changes/change.js';
import { refuseOwnAddress, requireFreePorts } from '../config/addresses.js';
import { SETTINGS } from '../config/settings.js';
import type { SettingKey, Settings } from '../config/settings.js';
import { listenerTls } from '../config/tls-files.js';
import type { Address } from '../runtime/address.js';
import { trueWithin } from '../runtime/clock.js';
import { loadKerberos } from './load-kerberos.js';
import { createParts } from './parts.js';
import type { Dependencies, Parts } from './parts.js';
import { ownIdentity } from './security.js';

export interface App {
  readonly parts: Parts;
  readonly thrift: Address;
  readonly admin: Address;
  /** Applies the settings that can change while the proxy runs. */
  reload(settings: Settings): { applied: SettingKey[]; needRestart: SettingKey[] };
  /** Resolves with whether every call in flight finished before the deadline. */
  drain(): Promise<boolean>;
  /**
   * Stops everything. After a `drain`, it also hands its suspect copies over and tells the other
   * replicas.
   */
  close(): Promise<void>;
}

/** A metastore that hangs must not hold up the start. */
const FIRST_CONTACT_MS = 2000;
const LAST_LINES_MS = 2000;

export async function startApp(
  initial: Settings,
  dependencies: Dependencies & { readonly processMetrics?: boolean; readonly onValid?: () => void },
): Promise<App> {
  await refuseOwnAddress(initial);
  await requireFreePorts(initial);
  const adminTls = listenerTls(initial, 'admin');
  const kerberos = dependencies.kerberos ?? (await loadKerberos(initial, dependencies.clock));
  const parts = createParts(initial, { ...dependencies, kerberos });
  const { clock, log, listener, upstream, serverTraits, eventLog, replicas } = parts;
  dependencies.onValid?.();

  let settings = initial;
  let draining = false;
  const admin = await createAdminServer(parts, {
    tls: adminTls,
    processMetrics: dependencies.processMetrics ?? false,
    token: () => settings['admin.token'],
    whyNotReady: () =>
      listener.accepting && !draining ? replicas?.whyNoWrites : 'the proxy is stopping',
  });
  const close = async (): Promise<void> => {
    listener.destroy();
    eventLog?.stop();
    serverTraits.stop();
    upstream.close();
    if (draining && replicas) {
      await parts.invalidator.apply([EVERYTHING], 'reset');
      await parts.peers?.handOver();
      await replicas.sayGoodbye();
    }
    replicas?.stop();
    for (const part of [parts.ledger, parts.workload]) part.close();
    await admin.close();
    const { audit } = parts;
    // A call that was just cut off gets its line once its connection has finished.
    if (audit)
      await trueWithin(
        clock,
        LAST_LINES_MS,
        listener
          .drain()
          .then(() => audit.close())
          .then(() => true),
      );
  };

  // Gaining the event log and joining the replicas both flush, so they come before the clients.
  const contacts = Promise.all([
    upstream.probeAll(),
    serverTraits.confirm(),
    parts.realSchema?.ask(ownIdentity(settings)),
    eventLog?.start(),
    replicas?.start(parts.leases, parts.peers),
  ]);
  await trueWithin(
    clock,
    FIRST_CONTACT_MS,
    contacts.then(() => true),
  );
  const thrift = await listener.listen(settings['thrift.listen']);
  // A copy, because Fastify writes into its argument.
  await admin.listen({ ...settings['admin.listen'] });

  return {
    parts,
    thrift,
    admin: { ...settings['admin.listen'], port: (admin.server.address() as AddressInfo).port },
    reload(next) {
      const changed = [...SETTINGS.keys()].filter(
        (key) => !isDeepStrictEqual(settings[key], next[key]),
      );
      const applied = changed.filter((key) => SETTINGS.get(key)?.live);
      settings = { ...settings, ...Object.fromEntries(applied.map((key) => [key, next[key]])) };
      parts.policy.update(settings);
      log.level = settings['log.level'];
      if (settings['hive.metastore-cache-ttl'] === 0)
        void parts.invalidator.apply([EVERYTHING], 'reset');
      return { applied, needRestart: changed.filter((key) => !applied.includes(key)) };
    },
    async drain() {
      draining = true;
      const delay = settings['shutdown.delay'];
      if (delay > 0) await new Promise<void>((waited) => clock.after(delay, waited));
      return trueWithin(
        clock,
        settings['shutdown.timeout'],
        listener.drain().then(() => true),
      );
    },
    close,
  };
}
