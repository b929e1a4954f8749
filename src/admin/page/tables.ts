import { formatSeconds } from '../../advice/text.js';
import type { NamedTable } from '../../advice/advice.js';
import type { MostRead, TableLookup } from '../api.js';
import { ask } from './client.js';
import { byId, element, formatCount, input, onSubmit, showResult, table } from './dom.js';
import type { Content } from './dom.js';

/** The table that was last looked up, and what was shown of it. */
let lookedUp: { readonly query: string; shown?: string; ages?: number[] } | undefined;

function describePartitions({ partitions, partition_count: count }: TableLookup): Content[] {
  if (count === 0) return [];
  const more =
    count > partitions.length
      ? [element('li', 'muted', `and ${formatCount(count - partitions.length)} more`)]
      : [];
  const names = partitions.map((name) => element('li', '', name));
  return [
    element('h3', '', `Cached partitions: ${formatCount(count)}`),
    element('ul', 'names', ...names, ...more),
  ];
}

function describe(lookup: TableLookup): Content[] {
  const { cached, partition_columns: columns, why_not_cached: why } = lookup;
  const title = `${lookup.schema_name}.${lookup.table_name}`;
  if (why) return [element('p', '', `Nothing of ${title} is cached. ${why}`)];
  const time = (age: number): string =>
    new Date(Date.now() - age * 1000).toLocaleTimeString('en-GB');
  const rows = cached.map((part) => [
    part.cache,
    ...[part.entries, part.not_found, part.expired].map(formatCount),
    ...[part.newest_age_seconds, part.oldest_age_seconds].map(time),
    formatSeconds(part.ttl_seconds),
  ]);
  return [
    element('p', '', columns?.length ? `${title}, partitioned by ${columns.join(', ')}` : title),
    table(['Cache', 'Entries', 'Not found', 'Expired', 'Newest', 'Oldest', 'TTL'], rows),
    ...describePartitions(lookup),
  ];
}

function lookUp(): void {
  const query = new URLSearchParams();
  for (const part of ['schema', 'table', 'catalog']) {
    const { value } = input(`lookup-${part}`);
    if (value) query.set(`${part}_name`, value);
  }
  lookedUp = { query: query.toString() };
  updateLookup();
}

/** It redraws only if more has happened than that time has passed, so that a screen reader and a selection are left alone. */
export function updateLookup(): void {
  const current = lookedUp;
  if (!current) return;
  void showResult('lookup-result', async () => {
    const before = current.shown;
    current.shown = undefined;
    const lookup = await ask<TableLookup>(`v1/table?${current.query}`);
    const text = JSON.stringify(lookup).replace(/_age_seconds":[\d.]+/g, '');
    const ages = lookup.cached.flatMap((part) => [
      part.newest_age_seconds,
      part.oldest_age_seconds,
    ]);
    const isReloaded = ages.some((age, at) => age < (current.ages?.[at] ?? 0));
    Object.assign(current, { shown: text, ages });
    return text === before && !isReloaded ? undefined : describe(lookup);
  });
}

function linkTo(name: NamedTable): HTMLElement {
  const button = element('button', 'link', `${name.schema_name}.${name.table_name}`);
  button.addEventListener('click', () => {
    for (const part of ['schema', 'table', 'catalog'] as const)
      input(`lookup-${part}`).value = name[`${part}_name`];
    lookUp();
  });
  return button;
}

export function showMostRead({ tables, window_seconds: seconds }: MostRead): void {
  byId('read-window').textContent = `in the last ${formatSeconds(seconds)}`;
  const place = byId('most-read');
  const focused = place.contains(document.activeElement)
    ? document.activeElement?.textContent
    : undefined;
  const rows = tables.map((each) => [linkTo(each), formatCount(each.reads)]);
  place.replaceChildren(
    rows.length > 0
      ? table(['Table', 'Reads'], rows)
      : element('p', 'muted', 'No table has been read yet.'),
  );
  // The buttons were just replaced, so the keyboard focus is put back where it was.
  Array.from(place.querySelectorAll('button'))
    .find(({ textContent }) => textContent === focused)
    ?.focus({ preventScroll: true });
}

export function setUpLookup(): void {
  onSubmit('lookup-form', lookUp);
}
