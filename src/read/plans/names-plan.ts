import type { Packed } from '../../cache/packing.js';
import type { Key } from '../../cache/types.js';
import { tablePath } from '../../changes/scopes.js';
import type { TableName } from '../../hive/names.js';
import type { ReadCall } from '../../hive/read-call.js';
import { MessageType } from '../../wire/protocol.js';
import type { Reply } from '../../wire/protocol.js';
import { resultField } from '../../wire/result.js';
import { columnsInNames } from '../not-found.js';
import type { Interpreted, ReadPlan } from './plan.js';

/** All partition names of a table. The entry outlives writes to a few partitions: see `selector.ts`. */
export class NamesPlan implements ReadPlan {
  readonly keys: readonly [Key];
  readonly label = '';
  readonly #call: ReadCall;

  constructor(call: ReadCall, table: TableName, cacheKey: string) {
    this.#call = call;
    this.keys = [{ path: tablePath(table, 'partitionNames'), item: '', variant: cacheKey }];
  }

  argumentsFor(): Buffer {
    return this.#call.args.bytes;
  }

  interpret(_wanted: readonly number[], { type, body }: Reply, maxBytes: number): Interpreted {
    if (type !== MessageType.REPLY || resultField(body) !== 0) return {};
    const state = body.length > maxBytes ? 'unstored' : 'found';
    return { items: [{ bytes: body, state, note: columnsInNames(body) }] };
  }

  partsOf(values: readonly Packed[]): readonly Packed[] {
    return values;
  }
}
