import type { Call } from '../wire/protocol.js';

/** The `setMetaConf` calls that a client has made, by their key, oldest first. */
export type SessionSettings = ReadonlyMap<string, Call>;

/** Who a call runs as, and with which session settings. */
export interface Identity {
  /**
   * With Kerberos, the client's principal or its token's owner. Without, it is undefined until the
   * client calls `set_ugi`, and the metastore runs such calls as its own user.
   */
  readonly user: string | undefined;
  readonly settings: SessionSettings;
  /** Calls with the same pool key may use the same metastore connection, one after another. */
  readonly poolKey: string;
  /** The key of the entries that are this user's alone. No key is the start of another. */
  readonly cacheKey: string;
  /** The key of the entries that users with these settings share, where sharing is allowed. */
  readonly sharedKey: string;
}

const NO_SETTINGS: SessionSettings = new Map();

export const ANONYMOUS = identityOf(undefined);

/** The proxy's Kerberos principal, for its own calls. No client's keys can equal these. */
export const PROXY_PRINCIPAL: Identity = { ...ANONYMOUS, poolKey: '!', cacheKey: '!' };

export function identityOf(user: string | undefined, settings = NO_SETTINGS): Identity {
  let prefix = '';
  for (const { body } of settings.values()) prefix += `=${body.length} ${body.toString('latin1')}`;
  const key = prefix + (user === undefined ? ':' : ` ${user.length} ${user}`);
  return { user, settings, poolKey: key, cacheKey: key, sharedKey: `${prefix}*` };
}
