import { quoted } from '../../runtime/errors.js';
import { MAX_DEPTH } from '../../wire/scanner.js';
import { Collection, listOf } from './version.js';
import type { Part, Version } from './version.js';

/** One way in which a newer version differs from an older one. */
export interface Difference {
  /** A field's label, and then keys and labels below it. */
  readonly path: readonly string[];
  readonly kind: 'added' | 'removed' | 'changed' | 'reordered';
  /**
   * Whether the version that the client sends has the older value here, and so would undo the change.
   */
  readonly putBack: boolean;
}

export function differences(older: Version, newer: Version, sent: Version = newer): Difference[] {
  const found: Difference[] = [];
  compare(found, [], older, newer, sent);
  return found;
}

type Maybe = Part | undefined;

function compare(
  found: Difference[],
  path: readonly string[],
  older: Maybe,
  newer: Maybe,
  sent: Maybe,
): void {
  if (older === newer) return;
  if (older instanceof Collection || newer instanceof Collection) {
    const empty = new Collection(false);
    [older, newer, sent] = [older ?? empty, newer ?? empty, sent ?? empty];
  }
  if (older === undefined)
    return void found.push({ path, kind: 'added', putBack: sent === undefined });
  if (newer === undefined) {
    const putBack = typeof older === 'string' ? sent === older : sent !== undefined;
    return void found.push({ path, kind: 'removed', putBack });
  }

  const [olderParts, newerParts] = [partsOf(older), partsOf(newer)];
  if (!olderParts || !newerParts)
    return void found.push({ path, kind: 'changed', putBack: sent === older });
  // A client that has removed or replaced the whole of it puts back nothing inside it.
  const sentParts = (sent !== undefined && partsOf(sent)) || newerParts;
  const isList = olderParts instanceof Collection && olderParts.ordered;
  const renamed = isList ? renamedElements(olderParts, newerParts, sentParts) : undefined;
  for (const [key, part] of olderParts) {
    const other = newerParts.get(key);
    if (part !== other)
      compare(found, [...path, key], part, other, sentParts.get(key) ?? renamed?.get(key));
  }
  for (const [key, part] of newerParts) {
    if (!olderParts.has(key)) compare(found, [...path, key], undefined, part, sentParts.get(key));
  }
  if (isList) compareOrder(found, path, olderParts, newerParts, sentParts);
}

/** A client that renames a column sends the rest of what it read under the new name. */
function renamedElements(older: Version, newer: Version, sent: Version): Map<string, Part> {
  const olderKeys = [...older.keys()];
  const renamed = new Map<string, Part>();
  for (const [position, [key, part]] of [...sent].entries()) {
    if (!older.has(key) && !newer.has(key)) renamed.set(olderKeys[position], part);
  }
  return renamed;
}

/** Only a client that sends all of the elements in their new order has certainly seen that order. */
function compareOrder(
  found: Difference[],
  path: readonly string[],
  older: Version,
  newer: Version,
  sent: Version,
): void {
  const orderIn = (list: Version): string =>
    JSON.stringify([...list.keys()].filter((key) => older.has(key) && newer.has(key)));
  const newOrder = orderIn(newer);
  if (orderIn(older) !== newOrder)
    found.push({ path, kind: 'reordered', putBack: orderIn(sent) !== newOrder });
}

const TRINO_VIEW = /^\/\* Presto (?:Materialized )?View: (\S+) \*\/$/;

/**
 * Some text is a whole document in JSON, such as Spark's or Avro's schema or Trino's view. A client
 * edits one part of it and sends the rest back, so it is compared part by part.
 */
function partsOf(part: Part): Version | undefined {
  if (typeof part !== 'string') return part;
  const encoded = TRINO_VIEW.exec(part)?.[1];
  const text = encoded ? Buffer.from(encoded, 'base64').toString() : part;
  if (!/^\s*\{/.test(text)) return undefined;
  try {
    return fromJson(JSON.parse(text), 0) as Version;
  } catch {
    return undefined;
  }
}

function fromJson(value: unknown, depth: number): Part {
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) {
    return typeof value === 'string' ? value : JSON.stringify(value);
  }
  if (Array.isArray(value))
    return listOf(
      value.map((each) => fromJson(each, depth + 1)),
      true,
    );
  return new Map(Object.entries(value).map(([key, each]) => [key, fromJson(each, depth + 1)]));
}

/** For a message: `location`, `column "c"`, `type of column "c"` or `order of columns`. */
export function describeDifference({ path: [label, key, inner], kind }: Difference): string {
  if (key === undefined) return kind === 'reordered' ? `order of ${label}s` : label;
  if (!/(column|parameter)$/.test(label)) return label;
  const element = `${label} ${quoted(key)}`;
  return inner === 'type' || inner === 'comment' ? `${inner} of ${element}` : element;
}
