import { Type } from '../wire/protocol.js';
import type { FieldPath, Struct } from '../wire/struct.js';
import { EVERYTHING, partitionsChange } from '../changes/change.js';
import type { Change } from '../changes/change.js';
import type { TableName } from '../hive/names.js';
import { parsePartitionName } from '../hive/partition-names.js';
import type { PartitionSpec } from '../hive/partition-names.js';
import type { Effect, Target, WriteRule } from '../hive/rules.js';
import { namesIn, textListsAt } from '../hive/targets.js';
import type { Named } from '../hive/targets.js';

/** One object that a write names, with the partitions that it names in it. */
interface Mention extends Named {
  readonly specs: (Partial<PartitionSpec> | undefined)[];
}

const SHARED_READ_LOCK = 1;

/** Works out what each write changes. A name that cannot be read widens the change. */
export class WriteChanges {
  readonly #defaultCatalog: string;

  constructor(defaultCatalog: string) {
    this.#defaultCatalog = defaultCatalog;
  }

  of(rule: WriteRule, args: Struct): Change[] {
    const { effect } = rule;
    if (
      effect === 'everything' ||
      effect === 'roles' ||
      effect === 'privileges' ||
      effect === 'constraints'
    ) {
      return [{ kind: effect }];
    }
    const mentions = this.#mentions(rule, args);
    const renames = mentions.length > 1;
    const changes = mentions.flatMap((mention) => changeTo(mention, effect, renames));

    if (effect === 'commit')
      return [...changes, { kind: 'commit', transactions: transactionIds(args, '1.1') }];
    if (effect !== 'allocateWriteIds') return changes;
    const transactions = transactionIds(args, '1.3[]');
    return changes.flatMap((change) =>
      'table' in change ? { ...change, kind: 'writeIds', transactions } : [],
    );
  }

  /** The object that the write acts on. */
  subjectOf({ targets: [target] }: WriteRule, args: Struct): Named | undefined {
    const [struct] = args.structs(target.within);
    return struct && namesIn(struct, target, this.#defaultCatalog);
  }

  #mentions({ targets, effect }: WriteRule, args: Struct): Mention[] {
    const mentions = new Map<string, Mention>();
    let catalog = this.#defaultCatalog;
    for (const target of targets) {
      for (const struct of args.structs(target.within)) {
        if (effect === 'lock' && struct.int32(1) === SHARED_READ_LOCK) continue;
        // An object that is sent without a catalog stays in the one that the call names.
        const named = namesIn(struct, target, target.within ? catalog : this.#defaultCatalog);
        if (target === targets[0] && targets.length > 1) catalog = named.catalog;
        const specs = specsIn(struct, target);
        const key = JSON.stringify([named, specs.length > 0]);
        const mention = mentions.get(key) ?? { ...named, specs: [] };
        for (const spec of specs) mention.specs.push(spec);
        mentions.set(key, mention);
      }
    }
    return [...mentions.values()];
  }
}

function specsIn(struct: Struct, target: Target): Mention['specs'] {
  const lists = target.values?.flatMap((path) => textListsAt(struct, path)) ?? [];
  const names = target.names === undefined ? [] : struct.texts(target.names);
  return [...lists.map((values) => ({ values })), ...names.map(parsePartitionName)];
}

function changeTo(mention: Mention, effect: Effect, renames: boolean): Change[] {
  const { catalog, database, table, specs } = mention;
  if (effect === 'lock' && table === undefined) return [];
  if (database === undefined) return [EVERYTHING];
  if (effect === 'functions') return [{ kind: 'functions', catalog, database }];
  if (effect === 'alterDatabase' && !renames)
    return [{ kind: 'databaseObject', catalog, database }];
  if (table === undefined) return [{ kind: 'database', catalog, database }];

  const name: TableName = { catalog, database, table };
  if (effect === 'partitions' || specs.length > 0) {
    const partitions = partitionsChange(name, specs);
    // Hive 4 can delete a table's own statistics in the call that names partitions.
    return effect === 'alterTable' ? [partitions, { kind: 'tableObject', ...name }] : [partitions];
  }
  if (effect === 'table' || (effect === 'alterTable' && renames))
    return [{ kind: 'table', ...name }];
  const ownOnly = effect === 'tableObject' || effect === 'statistics' || effect === 'lock';
  return [{ kind: ownOnly ? 'tableObject' : 'tableContents', ...name }];
}

function transactionIds(args: Struct, path: FieldPath): number[] {
  const ids = args.select(path).filter(({ type }) => type === Type.I64);
  return ids.map(({ start }) => Number(args.bytes.readBigInt64BE(start)));
}
