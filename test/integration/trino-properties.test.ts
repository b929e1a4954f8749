import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../src/config/load.js';
import { SETTINGS } from '../../src/config/settings.js';
import { OLDER_NAMES } from '../../src/config/trino-properties.js';
import { IS_FULL_MATRIX } from '../systems/install.js';
import { run } from '../systems/process.js';
import { installTrino } from '../systems/trino.js';

/** Ignoring one of these would start a proxy that cannot do what the file asks for. */
const REFUSED = [
  'hive.metastore',
  'hive.metastore.client.credential-cache.location',
  'hive.metastore.thrift.client.socks-proxy',
];

function effectOf(key: string) {
  if ((SETTINGS as Map<string, unknown>).has(key) || OLDER_NAMES.has(key)) return 'used';
  try {
    const { warnings } = loadSettings({
      environment: {},
      flags: [{ key, value: 'x', origin: 'test' }],
    });
    return warnings.length === 1 && warnings[0].includes(key) ? 'warning' : 'silence';
  } catch (error) {
    return /is set, but/.test(String(error)) ? 'refused' : String(error);
  }
}

describe.each(IS_FULL_MATRIX ? ([434, 476] as const) : ([434] as const))('Trino %i', (version) => {
  test('each catalog property in its jars is used, ignored with a warning, or refused for a reason', async () => {
    const { home, java } = await installTrino(version);
    const source = join(import.meta.dirname, '../systems/hive/ListProperties.java');
    const output = await run(java, [source, home, 'hive', 'iceberg', 'delta-lake', 'hudi']);
    const lines = output
      .trim()
      .split('\n')
      .map((line) => line.split(' '));
    const keys = [...new Set(lines.map(([key]) => key))].sort();
    expect(keys.length).toBeGreaterThan(400);
    const others = keys.filter((key) => !['used', 'warning'].includes(effectOf(key)));
    expect(others.map((key) => [key, effectOf(key)])).toEqual(
      REFUSED.filter((key) => keys.includes(key)).map((key) => [key, 'refused']),
    );
    const olderOfOurs = lines.filter(([, present]) => present && effectOf(present) === 'used');
    for (const [older] of olderOfOurs) expect(effectOf(older), older).toBe('used');
    console.log(`Trino ${version}: ${keys.length} properties`);
  });
});
