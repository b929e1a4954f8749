import type { FlushAnswer } from '../api.js';
import { parsePartition } from '../flush-scope.js';
import { ask } from './client.js';
import { byId, formatCount, input, messageOf, onSubmit, showResult } from './dom.js';
import { updateLookup } from './tables.js';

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

/** The same flush again within this time is a double click, and would report that nothing was cached. */
const REPEAT_MS = 1000;

let inLine = Promise.resolve();
let lastDone = { what: '', at: 0 };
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
  if (what === lastDone.what && Date.now() - lastDone.at < REPEAT_MS) return;
  byId('flush-result').replaceChildren(`Flushing ${what}…`);
  await showResult('flush-result', async () => {
    try {
      const answer = await ask<FlushAnswer>('v1/flush_metadata_cache', fields());
      lastDone = { what, at: Date.now() };
      return [describeAnswer(what, answer)];
    } catch (error) {
      throw new Error(`Could not flush ${what}: ${inFormWords(messageOf(error))}`, {
        cause: error,
      });
    }
  });
  updateLookup();
}

function enqueue(flush: Flush): void {
  inLine = inLine.then(() => run(flush));
}

function confirm(flush: Flush): void {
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
      ...(partition ? parsePartition(partition.trim()) : {}),
    }),
  };
  if (table || partition) enqueue(flush);
  else confirm(flush);
}

export function setUpFlush(): void {
  onSubmit('flush-form', submit);
  const dialog = byId('confirm') as HTMLDialogElement;
  byId('flush-all').addEventListener('click', () =>
    confirm({ what: 'everything', fields: () => ({}) }),
  );
  byId('confirm-no').addEventListener('click', () => dialog.close());
  byId('confirm-yes').addEventListener('click', ({ detail }) => {
    // The dialog may have opened under the pointer in the middle of a double click.
    if (detail > 1) return;
    dialog.close();
    if (awaitingConfirmation) enqueue(awaitingConfirmation);
  });
}
