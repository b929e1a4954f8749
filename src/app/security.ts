import { BlockList } from 'node:net';
import type { Settings } from '../config/settings.js';
import { identityOf, PROXY_PRINCIPAL } from '../identity/identity.js';
import type { Identity } from '../identity/identity.js';
import type { Kerberos } from '../identity/kerberos/types.js';
import { Seal } from '../identity/tokens/seal.js';
import type { Clock } from '../runtime/clock.js';
import { Authenticator } from '../transport/sasl/authenticator.js';
import { PROTECTIONS } from '../transport/sasl/security-layer.js';
import { Admission } from '../upstream/kerberos/admission.js';
import { TokenCalls } from '../upstream/kerberos/token-calls.js';
import type { Upstream } from '../upstream/upstream.js';

/** The parts that face clients when Kerberos is on. */
export interface Security {
  readonly authenticator: Authenticator;
  readonly tokenCalls: TokenCalls;
}

/** Who the proxy's own calls run as. */
export function ownIdentity(settings: Settings): Identity {
  return settings['hive.metastore.authentication.type'] === 'kerberos'
    ? PROXY_PRINCIPAL
    : identityOf(settings['hive.metastore.username']);
}

export function createSecurity(
  settings: Settings,
  { servers, logins }: Upstream,
  { clock, kerberos }: { readonly clock: Clock; readonly kerberos?: Kerberos },
): Security | undefined {
  if (!logins || !kerberos) return undefined;
  const seal = new Seal(settings['thrift.tokens.secret']);
  const admission = new Admission(servers, logins, clock);
  const proxyUserHosts = new BlockList();
  for (const { network, prefix, family } of settings['thrift.tokens.proxy-user-hosts'] ?? [])
    proxyUserHosts.addSubnet(network, prefix, family);
  const allowed = settings['thrift.kerberos.protection'] ?? PROTECTIONS;
  return {
    authenticator: new Authenticator({
      ...{ clock, kerberos, seal },
      protections: PROTECTIONS.filter((each) => allowed.includes(each)),
      admit: (user, token) => admission.admit(user, token),
    }),
    tokenCalls: new TokenCalls(seal, admission, proxyUserHosts),
  };
}
