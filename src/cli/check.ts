import { pino } from 'pino';
import type { Logger } from 'pino';
import { requireAuditFile } from '../app/audit-log.js';
import { loadKerberos } from '../app/load-kerberos.js';
import { createStream, createUpstream } from '../app/parts.js';
import { ownIdentity } from '../app/security.js';
import { refuseOwnAddress } from '../config/addresses.js';
import type { Settings } from '../config/settings.js';
import { listenerTls } from '../config/tls-files.js';
import { RealSchema, realSchemaWarning } from '../read/sql/real-schema.js';
import type { Presence } from '../read/sql/real-schema.js';
import { formatAddress } from '../runtime/address.js';
import { systemClock } from '../runtime/clock.js';
import { causeOf, quoted } from '../runtime/errors.js';
import { callOver } from '../upstream/own-calls.js';
import type { Upstream } from '../upstream/upstream.js';
import { checkLogins, checkOwnTicket, checkTokens } from './check-kerberos.js';
import { checkModes } from './check-modes.js';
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
    const logins = await checkLogins(upstream, server, settings, options.user);
    report(...logins);
    canAsk ||= logins[0][0] === 'ok';
  }
  if (canAsk) {
    report(
      ...(await checkCatalog(upstream, settings)),
      ...(await checkModes(upstream, settings)),
      ...(await checkSqlSchema(upstream, settings, log)),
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

async function checkSqlSchema(
  upstream: Upstream,
  settings: Settings,
  log: Logger,
): Promise<Finding[]> {
  const name = settings['sql.schema'];
  if (name === undefined) return [];
  const schema = { catalog: settings['metastore.default-catalog'], database: name };
  const findings: Record<Presence, Finding> = {
    present: ['failed', realSchemaWarning(name)],
    absent: ['ok', `The schema ${name} is free for the proxy's views`],
    unknown: ['warning', `The metastore does not say whether it has a schema ${name}`],
  };
  return [findings[await new RealSchema(schema, upstream, log).ask(ownIdentity(settings))]];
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
