import type { Calls } from '../api.js';
import { byId, element, formatCount, table } from './dom.js';

export function showCalls({ methods, bypasses }: Calls): void {
  const byMethod = new Map<string, string[]>();
  for (const { method, outcome, calls } of methods)
    byMethod.set(method, [
      ...(byMethod.get(method) ?? []),
      `${formatCount(calls)}\u00a0${outcome}`,
    ]);
  const rows = [...byMethod].map(([method, outcomes]) => [method, outcomes.join(', ')]);
  byId('methods').replaceChildren(
    rows.length > 0 ? table(['Method', 'Outcomes'], rows) : element('p', 'muted', 'No call yet.'),
  );
  const reasons = bypasses.flatMap(({ reason, calls, meaning, remedy }) => [
    element('h3', '', `${reason}: ${formatCount(calls)}`),
    element('p', '', `${meaning} ${remedy}`),
  ]);
  byId('bypasses').replaceChildren(
    ...(reasons.length > 0 ? reasons : [element('p', 'muted', 'No read has bypassed the cache.')]),
  );
}
