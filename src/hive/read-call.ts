import { Type } from '../wire/protocol.js';
import type { Call } from '../wire/protocol.js';
import { Struct } from '../wire/struct.js';
import type { ReadRule } from './rules.js';
import { namesIn } from './targets.js';
import type { Named } from './targets.js';

/** A read call, with its arguments opened once. */
export interface ReadCall {
  readonly method: string;
  readonly rule: ReadRule;
  readonly args: Struct;
  /** The struct that names the object, and what it names. */
  readonly subject: Struct | undefined;
  readonly named: Named | undefined;
}

export function openRead({ name, body }: Call, rule: ReadRule, defaultCatalog: string): ReadCall {
  const args = new Struct(body);
  const { target } = rule;
  const subject = target && (target.within ? args.struct(Number(target.within)) : args);
  const named = target && subject && namesIn(subject, target, defaultCatalog);
  return { method: name, rule, args, subject, named };
}

/** Whether some Hive version changes the answer without writing an event. */
export function isUnlogged({ rule, subject }: ReadCall): boolean {
  if (rule.unlogged) return true;
  return rule.withStatistics !== undefined && !!subject && isSet(subject, rule.withStatistics);
}

/** Whether the call sets an option that ties its answer to a transaction, storage or a projection. */
export function hasUncachedOption({ rule, subject }: ReadCall): boolean {
  return !!subject && !!rule.uncachedWith?.some((id) => isSet(subject, id));
}

/** Hive 4's client sends an option that is off as false or as an empty string. */
function isSet(struct: Struct, id: number): boolean {
  const field = struct.field(id);
  if (field?.type === Type.BOOL) return struct.bytes[field.start] !== 0;
  return field !== undefined && struct.text(id) !== '';
}
