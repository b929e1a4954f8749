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

const TRINO_METASTORE_KEY = new RegExp(
  '^hive\\.metastore(-timeout|-recording-.*|\\.(sasl\\.enabled|' +
    '(glue|http|catalog|partition-batch-size)\\..*|thrift\\.(' +
    'impersonation\\..*|delegation-token\\..*|delete-files-on-drop|catalog-name|txn-lock-max-wait|' +
    'use-spark-table-statistics-fallback|assume-canonical-partition-keys|write-statistics-threads|' +
    'batch-fetch\\.enabled|client\\.(max-retries|backoff-scale-factor|max-retry-time|' +
    '(min|max)-backoff-delay|ssl\\.trust-certificate-password))))?$',
);

const TRINO_KEY =
  /^(connector\.name$|(hive|iceberg|delta|hudi|fs|s3|azure|gcs|parquet|orc|local|alluxio)\.)/;

/**
 * Whether the key is one of Trino's. Under `hive.metastore` only known keys count, because any other
 * is more likely a typo in one of ours.
 */
export function isTrinoKey(key: string): boolean {
  return key.startsWith('hive.metastore') ? TRINO_METASTORE_KEY.test(key) : TRINO_KEY.test(key);
}
