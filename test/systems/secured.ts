import type { Kdc, Protection } from './kdc.js';
import { full } from './kdc.js';
import { startMetastore } from './metastore.js';
import type { MetastoreOptions } from './metastore.js';
import { startProxy } from './proxy.js';

export const TOKEN_SECRET = 'only-for-tests-0123456789abcdef0123';

/** A metastore with Kerberos and its audit log on. Trino may act as alice and bob, the proxy as anyone. */
export async function startSecuredMetastore(
  kdc: Kdc,
  {
    protection,
    host = 'localhost',
    ...options
  }: MetastoreOptions & { protection: Protection; host?: string },
) {
  const hms = await startMetastore({
    ...options,
    auditLog: !options.optimize,
    javaOptions: [kdc.javaOption],
    settings: {
      'hadoop.security.authentication': 'kerberos',
      'hadoop.rpc.protection': protection,
      'hive.metastore.sasl.enabled': 'true',
      'hive.metastore.kerberos.principal': full(`hive/${host}`),
      'hive.metastore.kerberos.keytab.file': kdc.keytab(`hive/${host}`),
      'hadoop.proxyuser.hms-cache.hosts': '127.0.0.1',
      'hadoop.proxyuser.hms-cache.users': '*',
      'hadoop.proxyuser.trino.hosts': '127.0.0.1',
      'hadoop.proxyuser.trino.users': 'alice,bob',
      ...options.settings,
    },
  });
  return {
    ...hms,
    uri: `thrift://${host}:${hms.port}`,
    /** Whom the metastore's own audit log names for the calls that match. */
    usersOf(command: RegExp) {
      const lines = [...hms.log().matchAll(/ugi=(\S+).*?cmd=(.*)/g)];
      return [...new Set(lines.filter((line) => command.test(line[2])).map((line) => line[1]))];
    },
  };
}

export type SecuredHive = Awaited<ReturnType<typeof startSecuredMetastore>>;

export async function startSecuredProxy(
  kdc: Kdc,
  ...[metastoreUri, settings, more]: Parameters<typeof startProxy>
) {
  const own = kdc.clientSettings('hms-cache/localhost', 'hive');
  const proxy = await startProxy(metastoreUri, { ...own, ...settings }, more);
  return { ...proxy, uri: `thrift://localhost:${proxy.port}` };
}
