import type { Call } from '../wire/protocol.js';
import { Struct } from '../wire/struct.js';
import { identityOf } from './identity.js';
import type { Identity } from './identity.js';

/** The id of the key in the arguments of `setMetaConf`, and of MetaException in its result. */
export const SET_META_CONF = { key: 1, refusal: 1 } as const;
/** Hive has eight session settings, under two names each. */
const MAX_SETTINGS = 32;
const MAX_CALL_BYTES = 1024;

export const SESSION_SETTING_LIMITS = `a connection may have ${MAX_SETTINGS} session settings of up to ${MAX_CALL_BYTES} bytes each`;

/** The identity of a client once its `setMetaConf` has succeeded. Undefined past the limits. */
export function withSetting({ user, settings }: Identity, call: Call): Identity | undefined {
  if (call.body.length > MAX_CALL_BYTES) return undefined;
  const key = new Struct(call.body).text(SET_META_CONF.key) ?? '';
  const next = new Map(settings);
  // A setting has two names, and the one that was set last can count. So the order is kept.
  next.delete(key);
  next.set(key, { name: call.name, body: Buffer.from(call.body) });
  return next.size > MAX_SETTINGS ? undefined : identityOf(user, next);
}

/** Whether any of the settings can change what the metastore answers. A timeout cannot. */
export function changesAnswers({ settings }: Identity): boolean {
  return [...settings.keys()].some((key) => !key.endsWith('metastore.client.socket.timeout'));
}
