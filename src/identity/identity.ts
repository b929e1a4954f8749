/** Who a call runs as. */
export interface Identity {
  /** Undefined until the client calls `set_ugi`. The metastore runs such calls as its own user. */
  readonly user: string | undefined;
  /** Calls with the same pool key may use the same metastore connection, one after another. */
  readonly poolKey: string;
  /** Reads with the same cache key may share entries. No key is the start of another. */
  readonly cacheKey: string;
}

export const ANONYMOUS: Identity = { user: undefined, poolKey: '', cacheKey: ':' };

export function identityOf(user: string | undefined): Identity {
  if (user === undefined) return ANONYMOUS;
  return { user, poolKey: user, cacheKey: ` ${user.length} ${user}` };
}
