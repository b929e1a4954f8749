import { formatSeconds } from '../../advice/text.js';
import type { NamedTable } from '../../advice/advice.js';
import type { MostRead, TableLookup } from '../api.js';
import { ask } from './client.js';
import { byId, element, formatCount, input, onSubmit, showResult, table } from './dom.js';
import type { Content } from './dom.js';

function describe({
  cached,
  excluded,
  partition_columns: columns,
  ...name
}: TableLookup): Content[] {
  const title = `${name.schema_name}.${name.table_name}`;
  if (cached.length === 0) {
    const why = excluded
      ? 'cache.exclude covers it'
      : 'it has not been read since it last changed, or it is an Iceberg table';
    return [element('p', '', `Nothing of ${title} is cached: ${why}.`)];
  }
  const rows = cached.map((part) => [
    part.cache,
    ...[part.entries, part.not_found, part.expired].map(formatCount),
    ...[part.newest_age_seconds, part.oldest_age_seconds, part.ttl_seconds].map(formatSeconds),
  ]);
  return [
    element('p', '', columns?.length ? `${title}, partitioned by ${columns.join(', ')}` : title),
    table(['Cache', 'Entries', 'Not found', 'Expired', 'Newest', 'Oldest', 'TTL'], rows),
  ];
}

function lookUp(): void {
  const query = new URLSearchParams();
  for (const part of ['schema', 'table', 'catalog']) {
    const { value } = input(`lookup-${part}`);
    if (value) query.set(`${part}_name`, value);
  }
  showResult('lookup-result', async () => describe(await ask(`v1/table?${query.toString()}`)));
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
