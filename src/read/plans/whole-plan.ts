import type { Packed } from '../../cache/packing.js';
import type { Key, LoadedItem, Scope } from '../../cache/types.js';
import { PARTITION } from '../../hive/objects.js';
import type { ReadCall } from '../../hive/read-call.js';
import { MessageType } from '../../wire/protocol.js';
import type { Reply } from '../../wire/protocol.js';
import { firstStructAt, resultField } from '../../wire/result.js';
import { databaseGone, partitionsGone, tableGone } from '../not-found.js';
import { tableItem, uncached } from './plan.js';
import type { Interpreted, ReadPlan } from './plan.js';

/** A read whose reply is stored as one entry. */
export class WholePlan implements ReadPlan {
  readonly keys: readonly [Key];
  readonly label: string;
  readonly #call: ReadCall;

  constructor(call: ReadCall, key: Key) {
    this.#call = call;
    this.keys = [key];
    this.label = call.method;
  }

  argumentsFor(): Buffer {
    return this.#call.args.bytes;
  }

  interpret(_wanted: readonly number[], { type, body }: Reply, maxBytes: number): Interpreted {
    const field = type === MessageType.REPLY ? resultField(body) : undefined;
    if (field === 0) {
      const item = this.#found(body);
      const tooLarge = item.state === 'found' && body.length > maxBytes;
      return { items: [tooLarge ? { bytes: body, state: 'unstored' } : item] };
    }
    if (field === undefined || field !== this.#call.rule.notFound) return {};
    return { items: [{ bytes: body, state: 'missing' }], outdates: this.#gone() };
  }

  partsOf(values: readonly Packed[]): readonly Packed[] {
    return values;
  }

  #found(bytes: Buffer): LoadedItem {
    const { shows } = this.#call.rule;
    const object = shows && firstStructAt(bytes, shows.at);
    if (object && shows.object === 'table') return tableItem(object, bytes);
    // Privileges on partitions change with any grant or role, which no partition's scope covers.
    const privileged = shows?.object === 'partition' && object?.field(PARTITION.privileges);
    return privileged ? uncached(bytes, 'privileges') : { bytes, state: 'found' };
  }

  #gone(): Scope[] {
    const { rule, named } = this.#call;
    if (named?.database === undefined) return [];
    const { catalog, database, table } = named;
    if (rule.section === 'database') return databaseGone({ catalog, database });
    if (table === undefined) return [];
    const name = { catalog, database, table };
    if (rule.section === 'table') return tableGone(name);
    const [{ item }] = this.keys;
    return item === '' ? [] : partitionsGone(name, [item]);
  }
}
