import { pino } from 'pino';
import { requireAuditFile } from '../app/audit-log.js';
import { loadKerberos } from '../app/load-kerberos.js';
import { createStream, createUpstream } from '../app/parts.js';
import { ownIdentity } from '../app/security.js';
import { LogReader } from '../changes/log-reader.js';
import { explainExactness, explainLogState } from '../changes/log-state.js';
import type { LogState } from '../changes/log-state.js';
import { ServerSurvey } from '../changes/server-survey.js';
import { refuseOwnAddress } from '../config/addresses.js';
import { ownUser } from '../config/kerberos-settings.js';
import type { Settings } from '../config/settings.js';
import { listenerTls } from '../config/tls-files.js';
import { formatAddress } from '../runtime/address.js';
import { systemClock } from '../runtime/clock.js';
import { causeOf, quoted } from '../runtime/errors.js';
import { UpstreamError } from '../upstream/errors.js';
import { callOver } from '../upstream/own-calls.js';
import { ServerTraits, SHARING_MEANS } from '../upstream/server-traits.js';
import type { Upstream } from '../upstream/upstream.js';
import { checkLogins, checkOwnTicket, checkTokens } from './check-kerberos.js';
import type { Finding } from './finding.js';
import { settingsFrom } from './options.js';
import type { SettingOptions } from './options.js';

/** Prints a line for each finding. Returns whether nothing failed. */
export async function check(options: SettingOptions & { user?: string }): Promise<boolean> {
  const { settings, warnings } = settingsFrom(options);
  await refuseOwnAddress(settings);
  for (const port of ['thrift', 'admin'] as const) listenerTls(settings, port);
  requireAuditFile(settings['audit.log']);
  const kerberos = await loadKerberos(settings, systemClock);
  const log = pino({ level: 'silent' });
  const upstream = createUpstream(settings, { clock: systemClock, log, kerberos });

  let passed = true;
  const report = (...findings: Finding[]): void => {
    for (const [level, text] of findings) console.log(`${level.padEnd(8)} ${text}`);
    passed &&= findings.every(([level]) => level !== 'failed');
  };
  report(['ok', 'The settings are valid'], ...warnings.map((text): Finding => ['warning', text]));
  if (kerberos) report(...checkTokens(settings), await checkOwnTicket(kerberos));
  await upstream.probeAll();
  let canAsk = upstream.servers.anyUp && !kerberos;
  for (const server of upstream.servers.all) {
    const { failure } = server;
    report(
      failure
        ? ['failed', failure.message]
        : ['ok', `The metastore at ${formatAddress(server)} answers`],
    );
    if (!kerberos || failure) continue;
    const logins = await checkLogins(upstream, server, options.user);
    report(...logins);
    canAsk ||= logins[0][0] === 'ok';
  }
  if (canAsk) {
    report(
      ...(await checkCatalog(upstream, settings)),
      ...(await checkEventLog(upstream, settings)),
      ...(await checkSharing(upstream, settings)),
    );
  }
  upstream.close();
  report(...(await checkValkey(settings)));
  return passed;
}

async function checkCatalog(upstream: Upstream, settings: Settings): Promise<Finding[]> {
  const own = settings['metastore.default-catalog'];
  const theirs = await callOver(
    (call) => upstream.send(call, ownIdentity(settings), 'read'),
    (client) => client.get_config_value('metastore.catalog.default', own),
    // Hive 2 has no catalogs, and refuses the key.
  ).catch(() => own);
  if (!theirs || theirs.toLowerCase() === own) return [];
  return [
    [
      'failed',
      `The metastore's default catalog is ${quoted(theirs)}: set metastore.default-catalog to it`,
    ],
  ];
}

async function checkEventLog(upstream: Upstream, settings: Settings): Promise<Finding[]> {
  const reader = new LogReader(upstream, ownIdentity(settings));
  let state: LogState;
  try {
    const id = await reader.currentId();
    state = !(await reader.hasListener()) ? 'off' : id > 0 ? 'usable' : 'empty';
  } catch (error) {
    state = error instanceof UpstreamError ? 'unreachable' : 'refused';
  }
  reader.close();

  const meaning = explainLogState(state, ownUser(settings));
  const freshness = settings['cache.freshness'];
  if (state === 'usable' || state === 'empty')
    return [['ok', meaning], ...(await checkExactness(upstream, settings))];
  if (freshness === 'ttl') return [['ok', `cache.freshness=ttl needs no event log. ${meaning}`]];
  if (freshness === 'strict') return [['failed', `${meaning}. Until then, strict caches nothing`]];
  return [
    ['warning', `${meaning}. Until then, outside changes show only after the refresh or TTL`],
  ];
}

async function checkExactness(upstream: Upstream, settings: Settings): Promise<Finding[]> {
  const { 'cache.freshness': freshness, 'events.exact': setting } = settings;
  if (freshness === 'ttl') return [];
  if (setting === 'true')
    return [['ok', 'The event log is taken to be exact, because events.exact is true']];
  const survey = new ServerSurvey(upstream, ownIdentity(settings));
  if (setting === 'auto') await survey.update();
  const exactness = setting === 'auto' ? survey.exactness : 'setting';
  const meaning = explainExactness(exactness);
  if (exactness === 'exact') return [['ok', meaning]];
  if (freshness === 'strict') return [['failed', `${meaning}. So strict caches nothing`]];
  return [
    [
      'ok',
      `${meaning}. Outside changes still show, but Iceberg tables and "not found" for a table are not cached`,
    ],
  ];
}

async function checkSharing(upstream: Upstream, settings: Settings): Promise<Finding[]> {
  const setting = settings['cache.share-between-users'];
  if (setting === 'false') return [];
  const identity = ownIdentity(settings);
  const traits = new ServerTraits(upstream, identity, systemClock);
  await traits.update();
  traits.stop();
  const { sharing } = traits.current;
  if (setting === 'auto' || sharing === 'all') return [['ok', SHARING_MEANS[sharing]]];
  return [
    [
      'warning',
      'cache.share-between-users is true, but the metastore may answer users differently',
    ],
  ];
}

async function checkValkey(settings: Settings): Promise<Finding[]> {
  const stream = createStream(settings);
  if (!stream) return [];
  const finding = await stream
    .connect()
    .then(() => stream.readFrom(undefined, 1))
    .then(() => stream.putParcel('check', Buffer.of(0), 1000))
    .then(
      (): Finding => ['ok', 'Valkey answers'],
      (error: unknown): Finding => ['failed', causeOf(error)],
    );
  stream.close();
  return [finding];
}
