import { each } from '../rules.js';
import type { PassRule, Rule, SessionRule, WriteRule } from '../rules.js';
import { PASSES } from './passes.js';
import { READS } from './reads.js';
import { WRITES } from './writes.js';

/** Every method of Hive 2.3, 3.1 and 4.x, and of fb303. */
export const METHOD_ROWS: readonly [string, Rule][] = [
  ...READS,
  ...WRITES,
  ...PASSES,
  ...each<SessionRule>('set_ugi', { kind: 'session', action: 'identify' }),
  ...each<SessionRule>('setMetaConf', { kind: 'session', action: 'configure' }),
  // Oneway: the server goes by the name, whatever the message's type, and sends no reply.
  ...each<SessionRule>('shutdown reinitialize', { kind: 'session', action: 'swallow' }),
];

export const METHODS: ReadonlyMap<string, Rule> = new Map(METHOD_ROWS);

const UNKNOWN_READ: PassRule = { kind: 'pass', repeatable: false };
export const UNKNOWN_WRITE: WriteRule = { kind: 'write', effect: 'everything', targets: [] };

export function ruleFor(method: string): Rule {
  return METHODS.get(method) ?? (/^(get|fetch)_/.test(method) ? UNKNOWN_READ : UNKNOWN_WRITE);
}
