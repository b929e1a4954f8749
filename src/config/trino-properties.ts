import type { SettingKey } from './settings.js';

/* Keys that come along when lines are pasted from a Trino catalog file. */

/**
 * Returns why a key asks for something unsupported, if it does. Ignoring such a key would start a
 * proxy that cannot do what the file asks for.
 */
export function unsupportedBecause(key: string, value: string): string | undefined {
  const text = value.toLowerCase();
  if (
    key.startsWith('hive.metastore.kerberos.') ||
    (key === 'hive.metastore.sasl.enabled' && text !== 'false')
  )
    return "that is a metastore's setting: use hive.metastore.authentication.type=KERBEROS and Trino's other Kerberos keys";
  if (key === 'hive.metastore.client.credential-cache.location')
    return 'a credential cache is not supported: use hive.metastore.client.keytab';
  if (key === 'hive.metastore' && text !== 'thrift') return 'only a Thrift metastore is supported';
  if (key === 'hive.metastore.thrift.client.socks-proxy') return 'SOCKS is not supported';
  return undefined;
}

/** Trino's older names for settings that the proxy has too. */
export const OLDER_NAMES: ReadonlyMap<string, SettingKey> = new Map([
  ['hive.metastore-timeout', 'hive.metastore.thrift.client.read-timeout'],
]);

/** What follows `hive.metastore` in the keys of Trino and Presto that mean nothing here. */
const OTHER_METASTORE_KEYS = `
  -cache-scope -recording-.* -impersonation-enabled -partition-cache-.* .cache..* .sasl.enabled .user
  .impersonation-enabled .disable-location-checks .version-compatibility .load-balancing-enabled
  .(glue|http|catalog|partition-batch-size)..* .thrift.(impersonation|delegation-token|batch-fetch)..*
  .thrift.(delete-files-on-drop|catalog-name|txn-lock-max-wait|write-statistics-threads)
  .thrift.(use-spark-table-statistics-fallback|assume-canonical-partition-keys)
  .thrift.client.(max-retries|backoff-scale-factor|max-retry-time|(min|max)-backoff-delay)
  .thrift.client.ssl.trust-certificate-password`;

const TRINO_METASTORE_KEY = new RegExp(
  `^hive.metastore(${OTHER_METASTORE_KEYS.trim().split(/\s+/).join('|')})?$`.replace(
    /\.(?!\*)/g,
    '\\.',
  ),
);

const TRINO_KEY = new RegExp(
  '^((hive|iceberg|delta|hudi|fs|s3|azure|gcs|parquet|orc|local|alluxio|dfs|hadoop|security|ldap|jmx)\\.|' +
    'case-insensitive-name-matching|(connector\\.name|max-open-sort-files|writer-sort-buffer-size)$)',
);

/**
 * Whether the key is one of Trino's. Under `hive.metastore` only known keys count, because any other
 * is more likely a typo in one of ours. Elsewhere any key counts, unless it looks like such a typo.
 */
export function isTrinoKey(key: string, looksLikeOurs: boolean): boolean {
  if (key.startsWith('hive.metastore')) return TRINO_METASTORE_KEY.test(key);
  return TRINO_KEY.test(key) && !looksLikeOurs;
}
