import type { Rule } from '../rules.js';
import { row } from './fields.js';
import type { FieldLookup, Row } from './fields.js';
import { LOCK_CALLS } from './locks.js';
import { PASSES } from './passes.js';
import { READS } from './reads.js';
import { WRITES } from './writes.js';

/** Every method of Hive 2.3, 3.1 and 4.x, and of fb303. */
const ROWS: readonly Row[] = [
  ...READS,
  ...WRITES,
  ...LOCK_CALLS,
  ...PASSES,
  row('set_ugi', () => ({ kind: 'session', action: 'identify' })),
  row('setMetaConf', () => ({ kind: 'session', action: 'configure' })),
  // These are oneway. The server goes by the name, whatever the message's type, and sends no reply.
  row('shutdown reinitialize', () => ({ kind: 'session', action: 'swallow' })),
];

export function buildMethodTable(lookup: FieldLookup): [method: string, rule: Rule][] {
  return ROWS.flatMap((each) => each(lookup));
}
