import type { Comparison, Filter, Literal, Operator } from '../../hive/partition-filter.js';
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
const MAX_WORK = 4_000_000;
const WORK_STRIDE = 50_000;
const INTEGER_TYPES = ['tinyint', 'smallint', 'int', 'bigint'];
const NO_VALUES = new Column(0);

export async function pick(
  index: NameIndex,
  layout: Layout,
  criterion: Criterion,
): Promise<Picks | undefined> {
  const picker = new Picker(index, layout);
  if ('values' in criterion) return picker.byValues(criterion.values);
  const { filter } = criterion;
  return comparisonsIn(filter) * index.size > MAX_WORK ? undefined : picker.byFilter(filter);
}

function comparisonsIn(filter: Filter): number {
  return 'join' in filter ? filter.parts.reduce((sum, part) => sum + comparisonsIn(part), 0) : 1;
}

class Picker {
  readonly #index: NameIndex;
  readonly #layout: Layout;
  readonly #pacer = new Pacer(WORK_STRIDE);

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
      combine('and', picks, await this.#where(at, (value) => value === wanted));
    }
    return picks;
  }

  #all(): Picks {
    return new Uint8Array(this.#index.size).fill(1);
  }

  #columnAt(at: number): Column {
    return this.#index.columns[at] ?? NO_VALUES;
  }

  async #where(at: number, test: Test): Promise<Picks> {
    const { values, places } = this.#columnAt(at);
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

function testOf(
  { operator, literals }: Comparison,
  type: string,
  column: Column,
): Test | undefined {
  const texts = new Set(literals.map(({ text }) => text));
  if (!literals.every((literal) => isCertain(operator, literal, type, column))) return undefined;
  if (type === 'string' && hasOtherCase(texts, column)) return undefined;
  const [text] = texts;
  const number = Number(text);
  let test: Test;
  if (operator === '=' || operator === '!=')
    test = (value) => texts.has(value) === (operator === '=');
  else if (INTEGER_TYPES.includes(type)) test = (value) => holds(Number(value), operator, number);
  else test = (value) => holds(value, operator, text);
  // In a column that the database must cast, the default partition is null and passes no test.
  return type === 'string' ? test : (value) => value !== DEFAULT_PARTITION && test(value);
}

function isCertain(
  operator: Operator,
  { kind, text }: Literal,
  type: string,
  column: Column,
): boolean {
  if (INTEGER_TYPES.includes(type))
    return kind === 'integer' && INTEGER.test(text) && column.allIntegers;
  if (type === 'date') return isDate(text) && column.allDates;
  if (type !== 'string' || kind !== 'string' || !column.isAscii) return false;
  // Some databases ignore trailing spaces. The default partition's own value may be empty.
  if (!ASCII.test(text) || text.endsWith(' ') || text === DEFAULT_PARTITION) return false;
  if (operator === '=') return true;
  // Hive 4 also tests the partition's name with SQL's `like`, and escapes nothing in the text.
  if (operator === '!=') return /^[a-z\d-]+$/i.test(text);
  const pattern = patternOf(text);
  return pattern !== undefined && (column.values.length === 0 || column.pattern === pattern);
}

/** Whether a collation that ignores case would find more. */
function hasOtherCase(texts: ReadonlySet<string>, { values, hasUpperCase }: Column): boolean {
  const lower = new Set([...texts].map((text) => text.toLowerCase()));
  if (!hasUpperCase && [...texts].every((text) => lower.has(text))) return false;
  return values.some((value) => !texts.has(value) && lower.has(value.toLowerCase()));
}

/**
 * The metastore turns a list of values into a pattern for names. In that, a dot or underscore can
 * stand for any character, and the last value of a short list for any that begins with it.
 */
function matchesOnlyItself(wanted: string, column: Column, isOpenEnded: boolean): boolean {
  if (!/^[\w.-]{1,1000}$/.test(wanted) || !column.isAscii) return false;
  if (column.hasEscapes && /[._]/.test(wanted)) return false;
  const loose = new RegExp(`^${wanted.replaceAll('_', '.')}${isOpenEnded ? '' : '$'}`, 'i');
  return !column.values.some((value) => value !== wanted && loose.test(value));
}

function holds<Value extends number | string>(
  left: Value,
  operator: Operator,
  right: Value,
): boolean {
  if (left === right) return operator.endsWith('=');
  return left < right === operator.startsWith('<');
}
