/** A count of 0 for each name, so that a metric has all of its series from the start. */
export function counters<Name extends string>(names: readonly Name[]): Record<Name, number> {
  return Object.fromEntries(names.map((name) => [name, 0])) as Record<Name, number>;
}
