import { isIPv6 } from 'node:net';
import type { BlockList } from 'node:net';
import type { TokenCall } from '../../hive/rules.js';
import { nameIn } from '../../hive/targets.js';
import { AuthenticationError } from '../../identity/authentication-error.js';
import { shortName } from '../../identity/kerberos/principals.js';
import { unsealed } from '../../identity/tokens/seal.js';
import type { Seal } from '../../identity/tokens/seal.js';
import { decodeToken, encodeToken } from '../../identity/tokens/token.js';
import type { Token } from '../../identity/tokens/token.js';
import { quoted } from '../../runtime/errors.js';
import type { Response } from '../../transport/response.js';
import { Type } from '../../wire/protocol.js';
import type { Call } from '../../wire/protocol.js';
import { isSuccess } from '../../wire/result.js';
import { encodeText, wrap } from '../../wire/splice.js';
import { Struct } from '../../wire/struct.js';
import { metaException } from '../own-calls.js';
import type { Session } from '../session.js';
import type { Admission } from './admission.js';

/**
 * Clients' calls to get, renew and cancel delegation tokens. They run as the client like any other
 * call, so the metastore decides for whom a client may get a token. It cannot decide from where,
 * because it sees only the proxy's address. So that is decided here.
 */
export class TokenCalls {
  readonly #seal: Seal;
  readonly #admission: Admission;
  readonly #proxyUserHosts: BlockList;

  constructor(seal: Seal, admission: Admission, proxyUserHosts: BlockList) {
    this.#seal = seal;
    this.#admission = admission;
    this.#proxyUserHosts = proxyUserHosts;
  }

  relay(call: Call, rule: TokenCall, session: Session): Promise<Response> {
    return rule.action === 'issue'
      ? this.#issue(call, rule, session)
      : this.#present(call, rule, session);
  }

  async #issue(call: Call, { argument, refusal }: TokenCall, session: Session): Promise<Response> {
    const owner = nameIn(new Struct(call.body), argument) ?? '';
    const [user = '', host = ''] = [session.identity.user, session.client.host];
    const isOwn = owner === user || owner === shortName(user);
    if (!isOwn && !this.#proxyUserHosts.check(host, isIPv6(host) ? 'ipv6' : 'ipv4')) {
      const text =
        `hms-cache: ${quoted(user)} may not ask for a token for ${quoted(owner)} from ${host}, ` +
        'which is not in thrift.tokens.proxy-user-hosts';
      return { outcome: 'error', reply: metaException(refusal, text) };
    }
    const response = await session.relay(call, 'once', 'pass', { largeReply: undefined });
    const { reply } = response;
    const token = reply && isSuccess(reply) ? tokenIn(reply.body, 0) : undefined;
    if (!reply || !token) return response;
    return { ...response, reply: { ...reply, body: holding(0, this.#seal.seal(token)) } };
  }

  /** The metastore knows the token only without its seal. It is left to refuse what is no token. */
  async #present(call: Call, { argument, action }: TokenCall, session: Session): Promise<Response> {
    const token = tokenIn(call.body, argument);
    const body = token ? holding(argument, token) : call.body;
    const response = await session.relay({ name: call.name, body }, 'once', 'pass');
    if (token && action === 'cancel') this.#admission.forget(token);
    return response;
  }
}

function tokenIn(body: Buffer, field: number): Token | undefined {
  try {
    return unsealed(decodeToken(nameIn(new Struct(body), field) ?? ''));
  } catch (error) {
    if (error instanceof AuthenticationError) return undefined;
    throw error;
  }
}

function holding(field: number, token: Token): Buffer {
  return wrap(field, Type.STRING, encodeText(encodeToken(token)));
}
