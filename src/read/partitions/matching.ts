import type { Comparison, Filter, Operator } from '../../hive/partition-filter.js';
import { DEFAULT_PARTITION } from '../../hive/partition-names.js';
import { Pacer } from '../../runtime/pacer.js';
import { ASCII, Column, INTEGER, isDate, patternOf } from './column.js';
import type { Layout } from './layout.js';
import type { NameIndex, Picks } from './name-index.js';
import type { Criterion } from './selection.js';

/*
 * Picks the partitions that the metastore would pick. Its answer can depend on its version, its
 * database and that database's collation, so each function here gives undefined unless all of
 * them agree. docs/partitions.md lists the cases.
 */

type Test = (value: string) => boolean;

/** Past this many tests of a partition against a condition, the metastore's database does better. */
const MAX_WORK = 30_000_000;
const WORK_STRIDE = 200_000;
const INTEGER_TYPES = ['tinyint', 'smallint', 'int', 'bigint'];
const NO_VALUES = new Column(0);

export function pick(
  index: NameIndex,
  layout: Layout,
  criterion: Criterion,
): Promise<Picks | undefined> {
  const picker = new Picker(index, layout);
  return 'filter' in criterion
    ? picker.byFilter(criterion.filter)
    : picker.byValues(criterion.values);
}

class Picker {
  readonly #index: NameIndex;
  readonly #layout: Layout;
  readonly #pacer = new Pacer(WORK_STRIDE);
  #work = 0;

  constructor(index: NameIndex, layout: Layout) {
    this.#index = index;
    this.#layout = layout;
  }

  async byFilter(filter: Filter): Promise<Picks | undefined> {
    if (!('join' in filter)) {
      const at = this.#layout.columns.indexOf(filter.column);
      const test = at < 0 ? undefined : testOf(filter, this.#layout.types[at], this.#columnAt(at));
      return test && this.#where(at, test);
    }
    let picks: Picks | undefined;
    for (const part of filter.parts) {
      const more = await this.byFilter(part);
      if (!more) return undefined;
      picks = picks ? combine(filter.join, picks, more) : more;
    }
    return picks ?? this.#all();
  }

  async byValues(values: readonly string[]): Promise<Picks | undefined> {
    const { length } = this.#layout.columns;
    if (values.length === 0 || values.length > length) return undefined;
    const picks = this.#all();
    for (const [at, wanted] of values.entries()) {
      if (wanted === '') continue;
      const isOpenEnded = at === values.length - 1 && values.length < length;
      if (!matchesOnlyItself(wanted, this.#columnAt(at), isOpenEnded)) return undefined;
      const more = await this.#where(at, (value) => value === wanted);
      if (!more) return undefined;
      combine('and', picks, more);
    }
    return picks;
  }

  #all(): Picks {
    return new Uint8Array(this.#index.size).fill(1);
  }

  #columnAt(at: number): Column {
    return this.#index.columns[at] ?? NO_VALUES;
  }

  async #where(at: number, test: Test): Promise<Picks | undefined> {
    const { values, places } = this.#columnAt(at);
    if ((this.#work += places.length) > MAX_WORK) return undefined;
    const passes = new Uint8Array(values.length);
    for (let place = 0; place < values.length; place++) passes[place] = Number(test(values[place]));
    const picks = new Uint8Array(places.length);
    for (let row = 0; row < picks.length; row++) picks[row] = passes[places[row]];
    if (this.#pacer.due(picks.length)) await this.#pacer.pause();
    return picks;
  }
}

/** Writes into `picks`, and returns it. */
function combine(join: 'and' | 'or', picks: Picks, more: Picks): Picks {
  if (join === 'and') for (let row = 0; row < picks.length; row++) picks[row] &= more[row];
  else for (let row = 0; row < picks.length; row++) picks[row] |= more[row];
  return picks;
}

function testOf({ operator, literal }: Comparison, type: string, column: Column): Test | undefined {
  const { kind, text } = literal;
  // In a column that the database must cast, the default partition is null and passes no test.
  if (INTEGER_TYPES.includes(type)) {
    if (kind !== 'integer' || !INTEGER.test(text) || !column.allIntegers) return undefined;
    const number = Number(text);
    return (value) => value !== DEFAULT_PARTITION && holds(Number(value), operator, number);
  }
  if (type === 'date') {
    if (!isDate(text) || !column.allDates) return undefined;
    return (value) => value !== DEFAULT_PARTITION && holds(value, operator, text);
  }
  if (type !== 'string' || kind !== 'string' || !isCertainText(operator, text, column))
    return undefined;
  return (value) => holds(value, operator, text);
}

function isCertainText(operator: Operator, text: string, column: Column): boolean {
  // Some databases ignore trailing spaces. The default partition's own value may be empty.
  if (!ASCII.test(text) || text.endsWith(' ') || text === DEFAULT_PARTITION) return false;
  if (operator !== '=' && operator !== '!=') {
    const pattern = patternOf(text);
    return pattern !== undefined && (column.values.length === 0 || column.pattern === pattern);
  }
  // Hive 4 also tests the partition's name with SQL's `like`, and escapes nothing in the text.
  if (operator === '!=' && !/^[a-z\d-]+$/i.test(text)) return false;
  return column.isAscii && !hasOtherCase(text, column);
}

/** Whether a collation that ignores case would find more. */
function hasOtherCase(text: string, { values, hasUpperCase }: Column): boolean {
  const lower = text.toLowerCase();
  if (!hasUpperCase && lower === text) return false;
  return values.some(
    (value) => value.length === text.length && value !== text && value.toLowerCase() === lower,
  );
}

/**
 * The metastore turns a list of values into a pattern for names. In that, a dot or underscore can
 * stand for any character, and the last value of a short list for any that begins with it.
 */
function matchesOnlyItself(wanted: string, column: Column, isOpenEnded: boolean): boolean {
  if (!/^[\w.-]+$/.test(wanted) || !column.isAscii) return false;
  if (column.hasEscapes && /[._]/.test(wanted)) return false;
  const loose = new RegExp(`^${wanted.replaceAll('_', '.')}${isOpenEnded ? '' : '$'}`, 'i');
  return !column.values.some((value) => value !== wanted && loose.test(value));
}

function holds<Value extends number | string>(
  left: Value,
  operator: Operator,
  right: Value,
): boolean {
  switch (operator) {
    case '=':
      return left === right;
    case '!=':
      return left !== right;
    case '<':
      return left < right;
    case '<=':
      return left <= right;
    case '>':
      return left > right;
    case '>=':
      return left >= right;
  }
}
