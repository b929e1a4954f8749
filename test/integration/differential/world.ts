import { partitionName } from '../../../src/hive/partition-names.js';
import type { Random } from '../../support/random.js';
import type { HiveVersion } from '../../systems/install.js';

export const KEYS = ['d', 'h'];
export const COLUMNS = ['a', 'b', 'c'];
export const USERS = [undefined, 'ann', 'bob'];
export const VALUES = [
  ['1', 'a'],
  ['a', '1'],
  ['1', 'B'],
  ['01', 'a:b'],
  ['2', 'é b'],
  ['2', 'a/b=c%'],
];
export const nameOf = (values: string[]) => partitionName({ columns: KEYS, values });
export const NAMES = VALUES.map(nameOf);

/** The few names that one run uses, so that its steps often meet. */
export class World {
  /** The first is also a pattern that would match the second, if `_` were a wildcard. */
  readonly databases: string[];
  readonly tables = ['t', 'u'];
  readonly roles: string[];

  constructor(
    readonly version: HiveVersion,
    readonly random: Random,
    readonly label: string,
  ) {
    this.databases = [`${label}_1`, `${label}x1`];
    this.roles = [`${label}_r`, `${label}_s`];
  }

  get modern() {
    return this.version === '4.2';
  }

  get allTables() {
    return this.databases.flatMap((database) => this.tables.map((table) => `${database}.${table}`));
  }

  /** Mostly the first, so that one table lives long enough to fill. */
  table() {
    return this.random.chance(0.5) ? this.allTables[0] : this.random.pick(this.allTables);
  }

  /** Another spelling that the server takes for the same name. */
  spell(name: string) {
    return this.random.pick([name, name, name, name.toUpperCase(), ` ${name} `]);
  }

  /** As a positional argument, where Hive 3 and later also take a catalog prefix. */
  spellDatabase(name: string) {
    return this.version !== '2.3' && this.random.chance(0.3) ? `@hive#${name}` : this.spell(name);
  }

  spellNames(name: string) {
    const [database, table] = name.split('.');
    return { 1: this.spellDatabase(database), 2: this.spell(table) };
  }
}
