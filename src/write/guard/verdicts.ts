import type { ObjectKind } from '../../hive/rules.js';
import type { Struct } from '../../wire/struct.js';
import {
  bringsOwnCounts,
  changesOnlyStatistics,
  isHarmless,
  keepsMeaningOfFiles,
  withStatisticsOf,
} from './carry-over.js';
import { differences } from './differences.js';
import type { Difference } from './differences.js';
import { isBuiltOn, MOVED_POINTER, pointerOf } from './iceberg.js';
import { SPARK_SCHEMA } from './version.js';
import type { Version } from './version.js';

/** A suspect copy that differs from what the metastore holds now. */
export interface StaleCopy {
  readonly object: Struct;
  readonly version: Version;
  /** When it stops being suspect. */
  readonly until: number;
}

/** An object that a write acts on, and that has been served stale. */
export interface Contested {
  readonly kind: ObjectKind;
  readonly current: Struct;
  readonly currentVersion: Version;
  readonly stale: readonly StaleCopy[];
  /** The last object of this kind that was read alone on the writer's own connection. */
  readonly lastRead: Version | undefined;
}

export interface Objection {
  readonly differences: readonly Difference[];
  readonly until: number;
}

/**
 * Judges one object of an alter. Returns undefined if it may be sent as it is, a buffer to send in its
 * place if its statistics can be carried over, or else the objection that refuses the write.
 */
export function judgeAlter(
  contested: Contested,
  sent: Struct,
  sentVersion: Version,
  mayCarryOver: boolean,
): Objection | Buffer | undefined {
  const { kind, current, currentVersion, lastRead } = contested;
  const builtOn = ({ version }: StaleCopy): boolean | undefined =>
    kind === 'table' ? isBuiltOn(version, currentVersion, sentVersion) : undefined;
  const base = contested.stale.find(builtOn);
  if (base) return { differences: [MOVED_POINTER], until: base.until };
  const stale = contested.stale.filter((copy) => builtOn(copy) === undefined);
  const conflicts = conflictsOf({ ...contested, stale }, sentVersion, ({ putBack }) => putBack);
  if (conflicts.length === 0) return undefined;

  // A deliberate change back also equals the stale copy, and carrying it over would lose it in
  // silence. So there must be a sign that the client did build on that copy.
  const isBaseOfWrite = ({ object, version }: StaleCopy): boolean =>
    changesOnlyStatistics(kind, version, sentVersion, sent) &&
    (lastRead && isSameObject(lastRead, version)
      ? differences(lastRead, version).length === 0
      : bringsOwnCounts(kind, object, current, sent));
  const carriesOver =
    mayCarryOver &&
    (kind === 'table' || kind === 'partition') &&
    pointerOf(currentVersion) === undefined &&
    conflicts.every(({ copy }) => keepsMeaningOfFiles(copy.version, currentVersion)) &&
    conflicts.some(({ copy }) => isBaseOfWrite(copy));
  return carriesOver ? withStatisticsOf(kind, current, sent) : objectionTo(conflicts);
}

/**
 * A drop sends no object, but its client may go on to delete files by what it read. Engines read
 * the object just before, on the same connection, which shows whether they saw the current version.
 */
export function judgeDrop(contested: Contested): Objection | undefined {
  const { currentVersion, lastRead } = contested;
  if (lastRead && differences(lastRead, currentVersion).length === 0) return undefined;
  const conflicts = conflictsOf(contested, currentVersion, (difference) => {
    const [label, key] = difference.path;
    return label !== 'column' && key !== SPARK_SCHEMA && !isHarmless(difference);
  });
  return conflicts.length > 0 ? objectionTo(conflicts) : undefined;
}

interface Conflict {
  readonly copy: StaleCopy;
  readonly found: readonly Difference[];
}

function conflictsOf(
  { kind, stale, currentVersion }: Contested,
  sent: Version,
  matters: (difference: Difference) => boolean,
): Conflict[] {
  return stale.flatMap((copy) => {
    const found = differencesSince(kind, copy.version, currentVersion, sent).filter(matters);
    return found.length > 0 ? [{ copy, found }] : [];
  });
}

export function differencesSince(
  kind: ObjectKind,
  served: Version,
  current: Version,
  sent?: Version,
): Difference[] {
  return differences(served, current, sent).filter((each) => !dependsOnTheRead(kind, served, each));
}

const MINUS_ONE = 'ffffffff';

/** Whether the metastore shows one and the same object in both ways, depending on how it is asked. */
function dependsOnTheRead(
  kind: ObjectKind,
  served: Version,
  { path: [label], kind: change }: Difference,
): boolean {
  // Hive 4 hides the number of buckets from a client that does not claim to understand them.
  if (label === 'number of buckets')
    return served.get(label) === MINUS_ONE && served.has('bucket column');
  if (kind !== 'partition') return false;
  // It lets a client read partitions without their columns.
  if (label === 'column') return !served.has(label);
  // Listings leave out the serde's description, classes and type.
  return change !== 'changed' && /^field 6\.7\.[4-7]$/.test(label);
}

function objectionTo(conflicts: readonly Conflict[]): Objection {
  return {
    differences: conflicts.flatMap(({ found }) => found),
    until: Math.max(...conflicts.map(({ copy }) => copy.until)),
  };
}

/** The first fields of every object are its names. */
function isSameObject(a: Version, b: Version): boolean {
  return !differences(a, b).some(({ path: [label] }) => /^field [123]$/.test(label));
}
