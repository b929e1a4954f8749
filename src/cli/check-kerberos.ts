import type { Settings } from '../config/settings.js';
import { identityOf, PROXY_PRINCIPAL } from '../identity/identity.js';
import type { SystemKerberos } from '../identity/kerberos/system-kerberos.js';
import { formatAddress } from '../runtime/address.js';
import { causeOf } from '../runtime/errors.js';
import { PROTECTIONS } from '../transport/sasl/security-layer.js';
import type { Server } from '../upstream/servers.js';
import type { Upstream } from '../upstream/upstream.js';
import type { Finding } from './finding.js';

/** Whom the proxy tries to act as if `--user` is not given. */
const SOME_USER = 'hms-cache-check';

/** Plays a client: gets a ticket for the proxy from the KDC, and shows it to the proxy. */
export async function checkOwnTicket(kerberos: SystemKerberos): Promise<Finding> {
  const service = kerberos.firstService();
  try {
    const { context, ticket } = await kerberos.initiate(service);
    context.close();
    kerberos.accept(ticket).context.close();
    return ['ok', `The KDC answers, and the proxy accepts a ticket for ${service}`];
  } catch (error) {
    return ['failed', causeOf(error)];
  }
}

export async function checkLogins(
  { servers }: Upstream,
  server: Server,
  settings: Settings,
  user: string | undefined,
): Promise<Finding[]> {
  const metastore = `The metastore at ${formatAddress(server)}`;
  const findings: Finding[] = [];
  try {
    const own = await servers.open(server, PROXY_PRINCIPAL);
    own.close();
    findings.push(['ok', `${metastore} accepts the proxy's ticket`]);
    const allowed = settings['thrift.kerberos.protection'] ?? PROTECTIONS;
    const weakest = PROTECTIONS.find((each) => each === own.protection || allowed.includes(each));
    if (weakest !== own.protection)
      findings.push([
        'warning',
        `${metastore} uses ${own.protection}, but thrift.kerberos.protection lets clients choose ${weakest}`,
      ]);
    (await servers.open(server, identityOf(user ?? SOME_USER))).close();
    findings.push(['ok', `${metastore} lets the proxy act as ${user ?? 'other users'}`]);
  } catch (error) {
    const mayBeListed = findings.length > 0 && user === undefined;
    const hint = mayBeListed ? '. If those allow only some users, name one with --user' : '';
    findings.push(['failed', causeOf(error) + hint]);
  }
  return findings;
}

export function checkTokens(settings: Settings): Finding[] {
  const notes: [unknown, string][] = [
    [
      settings['thrift.tokens.secret'],
      "thrift.tokens.secret is not set, so clients' delegation tokens end when the proxy restarts",
    ],
    [
      settings['thrift.tokens.proxy-user-hosts'],
      'thrift.tokens.proxy-user-hosts is not set, so Trino cannot use impersonation',
    ],
  ];
  return notes.filter(([value]) => !value).map(([, text]) => ['warning', text]);
}
