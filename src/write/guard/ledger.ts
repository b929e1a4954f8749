import { ownCopy, unpack, unpackedSize } from '../../cache/packing.js';
import type { Template } from '../../cache/packing.js';
import { ScopeSet } from '../../cache/scope-set.js';
import { SUSPECT_SECONDS, suspectUntil } from '../../cache/suspects.js';
import type { RetiredCopy, SuspectKeeper } from '../../cache/suspects.js';
import type { Path, Scope } from '../../cache/types.js';
import { objectsAt } from '../../hive/methods/index.js';
import { objectId } from '../../hive/objects.js';
import { sharedId } from '../../hive/partition-names.js';
import type { ObjectKind } from '../../hive/rules.js';
import { every } from '../../runtime/clock.js';
import type { Cancel, Clock } from '../../runtime/clock.js';
import { Pacer } from '../../runtime/pacer.js';
import { eachStructAt, firstAt, firstStructAt } from '../../wire/result.js';
import type { FieldPath } from '../../wire/struct.js';
import { ownerAt, pathsOf } from './owners.js';
import type { Owner } from './owners.js';

/** One object, as it was served. Its struct begins at `start`. */
export interface Suspect {
  readonly bytes: Buffer;
  readonly start: number;
  /** When the ledger forgets it. */
  readonly until: number;
  /** False once something has shown that it was current when it was served. */
  isStillSuspect(): boolean;
  clear(): void;
}

interface Copy extends RetiredCopy {
  awaitsCheck: boolean;
  /** The next copy of the same item, in a linked list. */
  next: Copy | undefined;
  /** Its bytes as the ledger counts them; 0 once it has been discarded. */
  size: number;
  /** For a listing: where each object that is still suspect starts, by id. */
  starts: Promise<Map<string, number>> | undefined;
}

/** The copies that were kept at one path of the cache. */
interface Page {
  readonly path: Path;
  readonly byItem: Map<string, Copy>;
}

/** What V8 spends on bookkeeping, as measured on 64-bit Node. */
const OVERHEAD = { copy: 170, buffer: 250, listedObject: 100 };
/** A write that hangs in the metastore must not keep copies for ever. */
const LONGEST_KEPT_MS = 10 * 60_000;
const TIDY_MS = 5000;
const TIDY_STRIDE = 5000;
const SEARCH_STRIDE = 500;

/**
 * The suspect copies that have left the cache (see `cache/suspects.ts`), each for a minute from
 * its last hit. A write empties its scope first, so all suspects that concern it are then here.
 */
export class Ledger implements SuspectKeeper {
  bytes = 0;
  readonly close: Cancel;
  readonly #clock: Clock;
  readonly #pages = new Map<string, Page>();
  readonly #awaitingCheck = new Map<Page, Copy[]>();
  readonly #templateUsers = new Map<Template, number>();
  /** The cache passes one path many times in a row, so its key is made once. */
  #latest: { path: Path; key: string } | undefined;
  #tidying = false;
  /** When each guarded write that is under way arrived, oldest first. */
  readonly #pendingWrites = new Set<{ readonly since: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
    this.close = every(clock, TIDY_MS, () => void this.#forgetOld());
  }

  /**
   * Forgets no copy that is suspect now, until the returned function is called. A write may wait for
   * long before it is judged, and must be judged by what was suspect when it arrived.
   */
  keepSuspects(): () => void {
    const write = { since: this.#clock.now() };
    this.#pendingWrites.add(write);
    return () => void this.#pendingWrites.delete(write);
  }

  retire(path: Path, retired: RetiredCopy): void {
    const key = this.#keyOf(path);
    const page = this.#pages.get(key) ?? { path, byItem: new Map<string, Copy>() };
    this.#pages.set(key, page);
    const { item, label, content, template, hitSecond, hitEpoch, awaitsCheck } = retired;
    const size =
      OVERHEAD.copy +
      item.length +
      content.length +
      (typeof content === 'string' ? 0 : OVERHEAD.buffer);
    const next = page.byItem.get(item);
    const copy = {
      item,
      label,
      content,
      template,
      hitSecond,
      hitEpoch,
      awaitsCheck,
      next,
      size,
      starts: undefined,
    };
    page.byItem.set(item, copy);
    this.bytes += size;
    this.#countTemplate(template, 1);
    if (!awaitsCheck) return;
    const waiting = this.#awaitingCheck.get(page);
    if (waiting) waiting.push(copy);
    else this.#awaitingCheck.set(page, [copy]);
  }

  confirm(path: Path, item: string, bytes: Buffer, epoch: number): void {
    const page = this.#pages.size > 0 ? this.#pages.get(this.#keyOf(path)) : undefined;
    if (!page) return;
    this.#removeWhere(page, item, (copy) => {
      return (
        copy.hitEpoch < epoch && unpackedSize(copy) === bytes.length && unpack(copy).equals(bytes)
      );
    });
  }

  /**
   * Clears the copies that a check of an exact log shows to have been current. The check began in
   * `epoch`, and `changed` is what has changed since the check before it.
   */
  noteCheck(epoch: number, changed: readonly Scope[]): void {
    if (this.#awaitingCheck.size === 0) return;
    const scopes = new ScopeSet();
    for (const scope of changed) scopes.change(scope, 1);
    for (const [page, copies] of this.#awaitingCheck) {
      for (const copy of copies) {
        // The log does not say whether the change came before the hit or after it.
        if (scopes.covers({ path: page.path, item: copy.item })) copy.awaitsCheck = false;
        else if (copy.hitEpoch < epoch) this.#discard(copy);
      }
      this.#keepAwaiting(page);
    }
  }

  /** Takes in one object that another replica served. Only a guard's read can clear it. */
  adopt(owner: Owner, item: string, bytes: Buffer, until: number): void {
    const [path] = pathsOf(owner);
    const hitSecond = until / 1000 - SUSPECT_SECONDS - 1;
    for (let copy = this.#pages.get(this.#keyOf(path))?.byItem.get(item); copy; copy = copy.next) {
      // Replicas pass copies back and forth, and each trip would add its delay to the minute.
      const lastsAsLong = copy.hitEpoch === Infinity && copy.hitSecond > hitSecond - 1;
      if (lastsAsLong && copy.size > 0 && unpack(copy).equals(bytes)) return;
    }
    const content = ownCopy(bytes);
    this.retire(path, {
      item,
      label: '',
      content,
      template: undefined,
      hitSecond,
      hitEpoch: Infinity,
      awaitsCheck: false,
    });
  }

  /** Lists every owner that has suspect copies. */
  owners(): Owner[] {
    const owners = [...this.#pages.values()].map(({ path }) => ownerAt(path));
    return [...new Map(owners.map((owner) => [JSON.stringify(owner), owner])).values()];
  }

  /** The ids of the owner's objects that have suspects, or of those among `ids`. */
  async idsOf(owner: Owner, ids: ReadonlySet<string> | undefined): Promise<Set<string>> {
    const found = new Set<string>();
    await this.#search(owner, ids, (id) => void found.add(id));
    return found;
  }

  /** Returns the suspect copies by object id. Each is unpacked, so ask for a few thousand at a time. */
  async suspectsOf(owner: Owner, ids: ReadonlySet<string>): Promise<Map<string, Suspect[]>> {
    const found = new Map<string, Suspect[]>();
    await this.#search(owner, ids, (id, copy, listed) => {
      const bytes = unpack(copy);
      const start = listed ? listed.get(id) : firstAt(bytes, objectsAt(copy.label))?.start;
      if (start === undefined) return;
      const suspect = {
        bytes,
        start,
        until: suspectUntil(copy.hitSecond),
        isStillSuspect: () => copy.size > 0 && listed?.has(id) !== false,
        clear: () => (listed ? void listed.delete(id) : this.#discard(copy)),
      };
      if (found.get(id)?.push(suspect) === undefined) found.set(id, [suspect]);
    });
    return found;
  }

  /** `listed` is given for an object in a listing: where each of its suspect objects starts. */
  async #search(
    owner: Owner,
    ids: ReadonlySet<string> | undefined,
    visit: (id: string, copy: Copy, listed?: Map<string, number>) => void,
  ): Promise<void> {
    const pacer = new Pacer(SEARCH_STRIDE);
    const horizon = this.#horizon();
    for (const copy of this.#copiesOf(owner, ids)) {
      if (pacer.due()) await pacer.pause();
      if (copy.size === 0 || suspectUntil(copy.hitSecond) <= horizon) continue;
      if (copy.item !== '' || owner.kind === 'table' || owner.kind === 'database') {
        const id = copy.item && copy.label ? exactIdOf(copy) : copy.item;
        if (!ids || ids.has(id) || id === '') visit(id, copy);
        continue;
      }
      const listed = await (copy.starts ??= this.#index(
        copy,
        owner.kind,
        unpack(copy),
        objectsAt(copy.label),
      ));
      for (const id of ids && ids.size < listed.size ? ids : listed.keys()) {
        if (pacer.due()) await pacer.pause();
        if (copy.size > 0 && listed.has(id) && ids?.has(id) !== false) visit(id, copy, listed);
      }
    }
  }

  *#copiesOf(owner: Owner, ids: ReadonlySet<string> | undefined): Generator<Copy> {
    for (const path of pathsOf(owner)) {
      const byItem = this.#pages.get(this.#keyOf(path))?.byItem;
      if (!byItem) continue;
      // The item of a whole reply is '', whatever objects it holds.
      for (const item of ids ? new Set(['', ...ids, ...[...ids].map(sharedId)]) : byItem.keys()) {
        for (let copy = byItem.get(item); copy; copy = copy.next) yield copy;
      }
    }
  }

  /**
   * Finds where each object of a listing starts. The result is kept with the copy, because a job may
   * alter the listed partitions one by one.
   */
  async #index(
    copy: Copy,
    kind: ObjectKind,
    bytes: Buffer,
    at: FieldPath,
  ): Promise<Map<string, number>> {
    const starts = new Map<string, number>();
    const pacer = new Pacer(SEARCH_STRIDE);
    for (const object of eachStructAt(bytes, at)) {
      starts.set(objectId(kind, object), object.start);
      if (pacer.due()) await pacer.pause();
    }
    const extra = copy.size > 0 ? starts.size * OVERHEAD.listedObject : 0;
    copy.size += extra;
    this.bytes += extra;
    return starts;
  }

  /** Copies that stopped being suspect by this time are of no more use. */
  #horizon(): number {
    const now = this.#clock.now();
    for (const { since } of this.#pendingWrites) if (now - since < LONGEST_KEPT_MS) return since;
    return now;
  }

  #keyOf(path: Path): string {
    if (this.#latest?.path !== path) this.#latest = { path, key: JSON.stringify(path) };
    return this.#latest.key;
  }

  /** Frees the copy's bytes at once. It stays in its linked list until `#removeWhere` next passes it. */
  #discard(copy: Copy): void {
    if (copy.size === 0) return;
    this.bytes -= copy.size;
    this.#countTemplate(copy.template, -1);
    Object.assign(copy, { size: 0, content: '', template: undefined, starts: undefined });
  }

  #removeWhere({ byItem }: Page, item: string, matches: (copy: Copy) => boolean): void {
    let lastKept: Copy | undefined;
    for (let copy = byItem.get(item); copy; copy = copy.next) {
      if (copy.size > 0 && !matches(copy)) {
        lastKept = copy;
        continue;
      }
      // It keeps its own link, because a search may have paused on it.
      this.#discard(copy);
      if (lastKept) lastKept.next = copy.next;
      else if (copy.next) byItem.set(item, copy.next);
      else byItem.delete(item);
    }
  }

  #keepAwaiting(page: Page): void {
    const left = this.#awaitingCheck.get(page)?.filter((copy) => copy.awaitsCheck && copy.size > 0);
    if (left?.length) this.#awaitingCheck.set(page, left);
    else this.#awaitingCheck.delete(page);
  }

  #countTemplate(template: Template | undefined, change: 1 | -1): void {
    if (!template) return;
    const before = this.#templateUsers.get(template) ?? 0;
    if (before + change === 0) this.#templateUsers.delete(template);
    else this.#templateUsers.set(template, before + change);
    if (before === 0 || before + change === 0) this.bytes += change * template.bytes.length;
  }

  async #forgetOld(): Promise<void> {
    if (this.#tidying) return;
    this.#tidying = true;
    const horizon = this.#horizon();
    const isOld = ({ hitSecond }: Copy): boolean => suspectUntil(hitSecond) <= horizon;
    const pacer = new Pacer(TIDY_STRIDE);
    for (const [key, page] of this.#pages) {
      for (const item of page.byItem.keys()) {
        this.#removeWhere(page, item, isOld);
        if (pacer.due()) await pacer.pause();
      }
      this.#keepAwaiting(page);
      if (page.byItem.size === 0) this.#pages.delete(key);
    }
    this.#tidying = false;
  }
}

/** A partition that was read alone is cached under an id without trailing spaces, which others may share. */
function exactIdOf(copy: Copy): string {
  const partition = firstStructAt(unpack(copy), objectsAt(copy.label));
  return partition ? objectId('partition', partition) : copy.item;
}
