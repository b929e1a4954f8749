import { quoted } from '../../runtime/errors.js';
import { MAX_DEPTH } from '../../wire/scanner.js';
import { JsonArray, partsOf } from './documents.js';
import { Collection } from './version.js';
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

/** Clients turn an absent one into an empty one, and the other way round. */
function isThriftCollection(part: Maybe): boolean {
  return part instanceof Collection && !(part instanceof JsonArray);
}

function compare(
  found: Difference[],
  path: readonly string[],
  older: Maybe,
  newer: Maybe,
  sent: Maybe,
): void {
  if (older === newer) return;
  if (isThriftCollection(older) || isThriftCollection(newer)) {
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
  if (!olderParts || !newerParts || path.length > MAX_DEPTH)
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

/** For a message: `location`, `column "c"`, `type of column "c"` or `order of columns`. */
export function describeDifference({ path: [label, key, inner], kind }: Difference): string {
  if (key === undefined) return kind === 'reordered' ? `order of ${label}s` : label;
  if (!/(column|parameter)$/.test(label)) return label;
  const element = `${label} ${quoted(key)}`;
  return inner === 'type' || inner === 'comment' ? `${inner} of ${element}` : element;
}
