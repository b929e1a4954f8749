import type { FlushAnswer } from '../api.js';
import { ask } from './client.js';
import { byId, formatCount, input, onSubmit, showResult } from './dom.js';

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

function flush(scope: () => object): void {
  showResult('flush-result', async () => {
    const { flushed, warning } = await ask<FlushAnswer>('v1/flush_metadata_cache', scope());
    return [
      `Flushed ${formatCount(flushed)} ${flushed === 1 ? 'entry' : 'entries'}${warning ? `: ${warning}` : ''}.`,
    ];
  });
}

export function setUpFlush(): void {
  onSubmit('flush-form', () =>
    flush(() => ({
      // Sent even if empty, so that this form can never flush everything.
      schema_name: input('flush-schema').value,
      table_name: input('flush-table').value || undefined,
      catalog_name: input('flush-catalog').value || undefined,
      ...partitionFields(input('flush-partition').value),
    })),
  );
  const dialog = byId('confirm') as HTMLDialogElement;
  byId('flush-all').addEventListener('click', () => dialog.showModal());
  byId('confirm-no').addEventListener('click', () => dialog.close());
  byId('confirm-yes').addEventListener('click', () => {
    dialog.close();
    flush(() => ({}));
  });
}
