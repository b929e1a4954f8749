import type { FlushAnswer } from '../api.js';
import { ask } from './client.js';
import { byId, formatCount, input, messageOf, onSubmit, showResult } from './dom.js';
import { updateLookup } from './tables.js';

/** Turns a partition's name, escaped as Hive writes it, into the fields of a flush request. */
function partitionFields(name: string): object {
  if (name === '') return {};
  const pairs = name.split('/').map((pair) => {
    const [, column, value] = /^([^=]+)=(.*)$/.exec(pair) ?? [];
    if (!column)
      throw new Error(
        'Write the partition as column=value/column=value, with %2F for a slash in a value.',
      );
    return [
      column,
      value.replace(/%([0-9a-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16))),
    ];
  });
  return {
    partition_columns: pairs.map(([column]) => column),
    partition_values: pairs.map(([, value]) => value),
  };
}

/** The route's fields, as the form calls them. */
const LABELS: Record<string, string> = {
  schema_name: 'Schema',
  table_name: 'Table',
  catalog_name: 'Hive catalog',
  partition_columns: 'Partition',
  partition_values: 'Partition',
};

interface Flush {
  /** The scope, in words. */
  readonly what: string;
  readonly fields: () => object;
}

let isPending = false;
let awaitingConfirmation: Flush | undefined;

function inFormWords(text: string): string {
  // Quoted text is the user's own.
  return text.replace(/"(?:[^"\\]|\\.)*"|\w+/g, (word) =>
    Object.hasOwn(LABELS, word) ? LABELS[word] : word,
  );
}

function describeAnswer(what: string, { flushed, warning }: FlushAnswer): string {
  if (warning) return `Flushed ${what}, but ${inFormWords(warning)}.`;
  return `Flushed ${what}: ${formatCount(flushed)} ${flushed === 1 ? 'entry' : 'entries'}.`;
}

async function run({ what, fields }: Flush): Promise<void> {
  if (isPending) return;
  isPending = true;
  byId('flush-result').replaceChildren(`Flushing ${what}…`);
  await showResult('flush-result', async () => {
    try {
      return [describeAnswer(what, await ask('v1/flush_metadata_cache', fields()))];
    } catch (error) {
      throw new Error(`Could not flush ${what}: ${inFormWords(messageOf(error))}`, {
        cause: error,
      });
    }
  });
  isPending = false;
  updateLookup();
}

function confirm(flush: Flush): void {
  if (isPending) return;
  awaitingConfirmation = flush;
  byId('confirm-title').textContent = `Flush ${flush.what}?`;
  (byId('confirm') as HTMLDialogElement).showModal();
}

function submit(): void {
  const [schema, table, catalog, partition] = ['schema', 'table', 'catalog', 'partition'].map(
    (name) => input(`flush-${name}`).value,
  );
  const name = table ? `table ${schema}.${table}` : `the whole schema ${schema}`;
  const flush = {
    what: [partition && `partition ${partition} of`, name, catalog && `in Hive catalog ${catalog}`]
      .filter(Boolean)
      .join(' '),
    fields: () => ({
      // Sent even if empty, so that this form can never flush everything.
      schema_name: schema,
      table_name: table || undefined,
      catalog_name: catalog || undefined,
      ...partitionFields(partition),
    }),
  };
  if (table || partition) void run(flush);
  else confirm(flush);
}

export function setUpFlush(): void {
  onSubmit('flush-form', submit);
  // The second click of a double click would flush again, and report that nothing was cached.
  byId('flush-form').addEventListener('click', (event) => {
    if (event.detail > 1 && event.target instanceof HTMLButtonElement) event.preventDefault();
  });
  const dialog = byId('confirm') as HTMLDialogElement;
  byId('flush-all').addEventListener('click', () =>
    confirm({ what: 'everything', fields: () => ({}) }),
  );
  byId('confirm-no').addEventListener('click', () => dialog.close());
  byId('confirm-yes').addEventListener('click', ({ detail }) => {
    // The dialog may have opened under the pointer in the middle of a double click.
    if (detail > 1) return;
    dialog.close();
    if (awaitingConfirmation) void run(awaitingConfirmation);
  });
}
