import { ANY_CATALOG, EVERYTHING, partitionsChange } from '../changes/change.js';
import type { Change } from '../changes/change.js';
import { lockRequest } from '../hive/locks.js';
import type { LockedTable } from '../hive/locks.js';
import type { TableName } from '../hive/names.js';
import { parsePartitionName } from '../hive/partition-names.js';
import type { PartitionSpec } from '../hive/partition-names.js';
import type { Effect, Target, WriteRule } from '../hive/rules.js';
import { namesIn, textListsAt } from '../hive/targets.js';
import type { Named } from '../hive/targets.js';
import type { Struct } from '../wire/struct.js';

/** One object that a write names, with the partitions that it names in it. */
interface Mention extends Named {
  readonly specs: (Partial<PartitionSpec> | undefined)[];
}

/** What a write can change. A name that cannot be read widens the change. */
export function changesOfWrite(rule: WriteRule, args: Struct, defaultCatalog: string): Change[] {
  const { effect } = rule;
  switch (effect) {
    case 'everything':
    case 'roles':
    case 'privileges':
    case 'constraints':
      return [{ kind: effect }];
    case 'materializedViews':
      // They are never cached.
      return [];
    case 'lock':
      return lockChanges(
        lockRequest(args).tables.filter((each) => !each.sharedRead),
        defaultCatalog,
      );
    default:
  }
  const mentions = mentionsIn(args, rule.targets, defaultCatalog);
  const renames = mentions.length > 1;
  const changes = mentions.flatMap((mention) => changeTo(mention, effect, renames));

  const transactions = rule.transactions === undefined ? [] : args.int64s(rule.transactions);
  if (effect === 'commit') return [...changes, { kind: 'commit', transactions }];
  if (effect !== 'allocateWriteIds') return changes;
  return changes.flatMap((change) =>
    'table' in change ? { ...change, kind: 'writeIds', transactions } : [],
  );
}

/** A lock on some partitions covers them and the table itself. One on the table covers all in it. */
export function lockChanges(tables: readonly LockedTable[], defaultCatalog: string): Change[] {
  const byTable = new Map<string, LockedTable[]>();
  for (const each of tables) {
    const key = JSON.stringify([each.database, each.table]);
    if (byTable.get(key)?.push(each) === undefined) byTable.set(key, [each]);
  }
  // The default catalog is named too, for replicas of a release that does not know ANY_CATALOG.
  return [defaultCatalog, ANY_CATALOG].flatMap((catalog) =>
    [...byTable.values()].flatMap((parts): Change[] => {
      const name = { catalog, database: parts[0].database, table: parts[0].table };
      if (parts.some(({ partition }) => !partition)) return [{ kind: 'tableContents', ...name }];
      const specs = parts.map(({ partition = '' }) => parsePartitionName(partition));
      return [partitionsChange(name, specs), { kind: 'tableObject', ...name }];
    }),
  );
}

function mentionsIn(args: Struct, targets: readonly Target[], defaultCatalog: string): Mention[] {
  const mentions = new Map<string, Mention>();
  let catalog = defaultCatalog;
  for (const target of targets) {
    for (const struct of args.structs(target.within)) {
      // An object that is sent without a catalog stays in the one that the call names.
      const named = namesIn(struct, target, target.within ? catalog : defaultCatalog);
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

function specsIn(struct: Struct, target: Target): Mention['specs'] {
  const lists = target.values?.flatMap((path) => textListsAt(struct, path)) ?? [];
  const names = target.names === undefined ? [] : struct.texts(target.names);
  return [...lists.map((values) => ({ values })), ...names.map(parsePartitionName)];
}

function changeTo(mention: Mention, effect: Effect, renames: boolean): Change[] {
  const { catalog, database, table, specs } = mention;
  if (database === undefined) return [EVERYTHING];
  if (effect === 'functions') return [{ kind: 'functions', catalog, database }];
  if (effect === 'alterDatabase' && !renames)
    return [{ kind: 'databaseObject', catalog, database }];
  if (table === undefined) return [{ kind: 'database', catalog, database }];

  const name: TableName = { catalog, database, table };
  const ownFields: Change = { kind: 'tableObject', ...name };
  // After dropping a partition, Trino reads the table's type to decide whether to delete its files.
  if (effect === 'dropPartitions') return [partitionsChange(name, specs), ownFields];
  // Hive 4 can delete a table's own statistics in the call that names partitions.
  if (effect === 'alterTable' && specs.length > 0)
    return [partitionsChange(name, specs), ownFields];
  if (effect === 'partitions' || specs.length > 0) return [partitionsChange(name, specs)];
  if (effect === 'table' || (effect === 'alterTable' && renames))
    return [{ kind: 'table', ...name }];
  return [
    effect === 'tableObject' || effect === 'statistics'
      ? ownFields
      : { kind: 'tableContents', ...name },
  ];
}
