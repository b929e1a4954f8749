import type { FlushAnswer } from '../admin/api.js';
import { parseScope } from '../admin/flush-scope.js';
import { UsageError } from '../runtime/errors.js';
import { callAdmin } from './admin-client.js';
import type { ClientOptions } from './admin-client.js';
import { splitPair } from './options.js';

export interface FlushOptions extends ClientOptions {
  readonly all?: boolean;
  readonly catalog?: string;
  readonly partition?: readonly string[];
}

export async function flush(scope: string | undefined, options: FlushOptions): Promise<void> {
  const { all, catalog, partition } = options;
  const narrowed = scope !== undefined || catalog !== undefined || partition !== undefined;
  if (all && narrowed) throw new UsageError('--all flushes everything, so it takes no scope');
  if (!all && !narrowed)
    throw new UsageError('name a SCHEMA or SCHEMA.TABLE, or pass --all to flush everything');
  const named = scope === undefined ? {} : parseScope(scope, 'command');
  if (partition && (named.table_name === undefined || named.partition_columns))
    throw new UsageError('--partition needs a SCHEMA.TABLE');

  const pairs = partition?.map((text) => splitPair('--partition', 'COLUMN=VALUE', text));
  const { flushed, warning } = await callAdmin<FlushAnswer>(options, '/v1/flush_metadata_cache', {
    catalog_name: catalog,
    partition_columns: pairs?.map(([column]) => column),
    partition_values: pairs?.map(([, value]) => value),
    ...named,
  });
  console.log(`Flushed ${flushed} ${flushed === 1 ? 'entry' : 'entries'}`);
  if (warning) console.error(`warning: ${warning}`);
}
