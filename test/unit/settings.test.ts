import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../src/config/load.js';
import { SETTINGS, variableOf } from '../../src/config/settings.js';
import { temporaryFolder } from '../support/files.js';

function load(content: string | Buffer, environment = {}, flags = {}) {
  const file = join(temporaryFolder(), 'a.properties');
  writeFileSync(file, content);
  return loadSettings({
    file,
    environment,
    flags: Object.entries<string>(flags).map(([key, value]) => ({ key, value, origin: '--set' })),
  });
}

test('every default is a valid value, and every key has a variable of its own', () => {
  const { settings, warnings } = load('');
  expect(
    [...SETTINGS].filter(
      ([key, { preset }]) => (preset === undefined) !== (settings[key] === undefined),
    ),
  ).toEqual([]);
  expect(new Set([...SETTINGS.keys()].map(variableOf)).size).toBe(SETTINGS.size);
  expect(warnings).toEqual([]);
});

describe('the file as people save it', () => {
  const CLEAN =
    'hive.metastore.uri=thrift://a:1,thrift://[::1]:2\nhive.metastore-cache-ttl=90m\ncache.max-memory=256MB\n';

  test.each<[string, string | Buffer]>([
    ['as it is', CLEAN],
    ['CRLF and a BOM', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
    ['CR alone', CLEAN.replaceAll('\n', '\r')],
    ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
    ['a Latin-1 comment', Buffer.from(`# caf\xe9\n${CLEAN}`, 'latin1')],
    [
      'colons and stray spaces',
      CLEAN.replaceAll('=', ' : ').replaceAll('\n', ' \t\n  ').replace(',', ' , '),
    ],
    ['no-break spaces', CLEAN.replaceAll('=', '\u00a0=\u00a0')],
    ['other spellings of units', CLEAN.replace('90m', '1.5 H').replace('256MB', '256 mb')],
    [
      'a continued line and escapes',
      CLEAN.replace(',', ',\\\n   ').replace('thrift:', 'thrift\\:'),
    ],
    ['a line given twice alike', CLEAN + CLEAN],
  ])('%s', (_, content) => {
    expect(load(content).settings).toMatchObject({
      'hive.metastore.uri': [
        { host: 'a', port: 1 },
        { host: '::1', port: 2 },
      ],
      'hive.metastore-cache-ttl': 5_400_000,
      'cache.max-memory': 268_435_456,
    });
  });

  test("hive.metastore-timeout is the read timeout's older name, and the present one wins", () => {
    const [older, present] = [
      'hive.metastore-timeout=300s',
      'hive.metastore.thrift.client.read-timeout=1s',
    ];
    const timeoutOf = (...lines: string[]) =>
      load(lines.join('\n')).settings['hive.metastore.thrift.client.read-timeout'];
    expect([timeoutOf(older), timeoutOf(older, present), timeoutOf(present, older)]).toEqual([
      300_000, 1000, 1000,
    ]);
    const environment = { HMS_CACHE_HIVE_METASTORE_THRIFT_CLIENT_READ_TIMEOUT: '1s' };
    const flags = [{ key: 'hive.metastore-timeout', value: '5s', origin: '--set' }];
    expect(
      loadSettings({ environment, flags }).settings['hive.metastore.thrift.client.read-timeout'],
    ).toBe(5000);
    expect(() => timeoutOf('hive.metastore-timeout=300')).toThrow(
      /hive.metastore-timeout is "300"/,
    );
  });

  test('lines from a Trino catalog file are ignored with a warning that shows no value', () => {
    const pasted = [
      'connector.name=hive',
      'hive.s3.aws-secret-key=s3cret',
      'hive.metastore=thrift',
      'fs.native-s3.enabled=true',
      'security.config-file=rules.json',
      'dfs.domain-socket-path=/run/dn',
      'hive.metastore.impersonation-enabled=true',
      'hive.metastore-cache-scope=PARTITION',
      'hive.metastore.thrift.impersonation.enabled=true',
    ];
    const { warnings } = load(pasted.join('\n'));
    expect(warnings).toHaveLength(pasted.length);
    expect(warnings[1]).toMatch(/line 2: ignored "hive.s3.aws-secret-key"/);
    expect(warnings.join()).not.toContain('s3cret');
  });
});

test('flags beat the environment, which beats the file', () => {
  const file =
    'cache.missing-ttl=1s\nevents.poll-interval=1s\nshutdown.delay=1s\nadmin.token=${ENV:TOKEN}';
  const environment = {
    HMS_CACHE_EVENTS_POLL_INTERVAL: '2s',
    HMS_CACHE_SHUTDOWN_DELAY: '2s',
    TOKEN: 'abc\n',
    HMS_CACHE_PORT: 'tcp://x',
  };
  const { settings, warnings } = load(file, environment, { 'shutdown.delay': '3s' });
  expect(settings).toMatchObject({
    'cache.missing-ttl': 1000,
    'events.poll-interval': 2000,
    'shutdown.delay': 3000,
    'admin.token': 'abc',
  });
  expect(warnings).toEqual([
    expect.stringContaining('HMS_CACHE_PORT'),
    expect.stringContaining('served unchecked'),
  ]);
});

test.each([
  [
    '\n# note\nhive.metastore-cache-tll=1m',
    /line 3: unknown key "hive.metastore-cache-tll"; the nearest known key is hive.metastore-cache-ttl$/,
  ],
  ['hive.metastroe.uri=thrift://a:1', /nearest known key is hive.metastore.uri/],
  ['cache.ttl.tables=1m', /nearest known key is cache.ttl.table$/],
  ['hive.metastore-cache-ttl=10', /line 1: hive.metastore-cache-ttl is "10"; expected a duration/],
  ['hive.metastore-cache-ttl=-1m', /expected a duration/],
  ['hive.metastore-cache-ttl=1,5h', /expected a duration/],
  ['hive.metastore-cache-ttl=10m # ten', /a comment needs a line of its own/],
  ['hive.metastore-cache-ttl=', /is empty/],
  ['events.poll-interval=0s', /at least 10ms/],
  ['cache.max-memory=512', /expected a size/],
  ['hive.metastore-cache-maximum-size=10,000', /without separators/],
  ['cache.freshness=fast', /one of ttl, events, strict/],
  ['cache.exclude=hive.staging.t', /patterns such as/],
  ['hive.metastore.uri=http://a:1', /thrift:\/\/HOST:PORT/],
  ['thrift.listen=127.0.0.1:70000', /HOST:PORT/],
  ['admin.token=', /is empty/],
  ['admin.token=${ENV:NOPE}', /variable "NOPE", which is not set/],
  ['admin.token=two s3crets', /^(?!.*s3cret).*has a bad value/],
  ['cluster.valkey-url=http://:s3cret@a', /^(?!.*s3cret).*has a bad value/],
  ['log.level=info\nlog.level=warn', /line 2: "log.level" already has another value .*line 1/],
  ['hive.metastore.authentication.type=KERBEROS', /service.principal must be set/],
  ['hive.metastore.sasl.enabled=true', /use hive.metastore.authentication.type=KERBEROS/],
  ['hive.metastore.client.credential-cache.location=/c', /use hive.metastore.client.keytab/],
  ['thrift.kerberos.protection=privacy', /is not KERBEROS/],
  ['thrift.kerberos.protection=auth-conf', /one of authentication, integrity, privacy/],
  ['sql.flush-users=', /sql.flush-users is empty/],
  ['sql.flush-users=*', /without quotes, spaces or patterns/],
  ['thrift.tokens.secret=short', /has a bad value; expected at least 32/],
  ['thrift.tokens.proxy-user-hosts=10.0.0.0/33', /IP addresses or ranges/],
  ['thrift.tokens.proxy-user-hosts=trino.example', /IP addresses or ranges/],
  ['hive.metastore.client.keytab=/k', /is not KERBEROS/],
  ['hive.metastore=glue', /only a Thrift metastore/],
])('%j stops the start', (content, message) => {
  expect(() => load(content)).toThrow(message);
});
