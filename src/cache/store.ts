import { Pacer } from '../runtime/pacer.js';
import { Eviction, GROUP_BYTES } from './eviction.js';
import { Marks } from './marks.js';
import { difference, MAX_PACKED_BYTES, ownCopy, plain, Template, unpack } from './packing.js';
import type { Packed } from './packing.js';
import { Epochs, suspectUntil } from './suspects.js';
import type { SuspectKeeper } from './suspects.js';
import { NEVER, ScopeNode } from './tree.js';
import type { Slot } from './tree.js';
import type { Key, Path, Scope, Stamp } from './types.js';

export interface Bounds {
  readonly maxBytes: number;
  readonly maxEntries: number;
}

/** What V8 spends on bookkeeping, as measured on 64-bit Node. A slot in a full group takes less. */
const OVERHEAD = { slot: 300, buffer: 250, node: 350 };
/** Suspect copies that have left the cache may take this share of `maxBytes`, on top of it. */
const SUSPECT_ALLOWANCE = 0.25;
const MIN_TEMPLATE_BYTES = 256;
const SWEEP_STRIDE = 1000;
/** A `hitSecond` for a new value in a slot whose old value had hits, so that it still counts as hot. */
const HIT_BEFORE_RELOAD = NEVER - 1;

/**
 * Holds the cached values in a tree of slots, and keeps them within the bounds by evicting.
 * Invalidating a subtree detaches it in one step, and a background sweep then takes its entries out of
 * the byte count. Ages and loads are left to `Cache`: here a `Claim` is only a token that says who may
 * fill a slot.
 */
export class Store<Claim> {
  readonly epochs = new Epochs();
  readonly #suspects: SuspectKeeper;
  readonly #bounds: Bounds;
  readonly #now: () => number;
  readonly #eviction = new Eviction<Slot<Claim>>(sizeOf);
  #root = new ScopeNode<Claim>(undefined, '');
  /** Bytes of nodes and templates, which entries share. */
  #sharedBytes = 0;
  readonly #unswept: Iterator<void>[] = [];
  #sweeping: Promise<void> | undefined;

  constructor(bounds: Bounds, suspects: SuspectKeeper, now: () => number) {
    this.#suspects = suspects;
    this.#bounds = bounds;
    this.#now = now;
  }

  get bytes(): number {
    return this.#eviction.bytes + this.#sharedBytes;
  }

  get root(): ScopeNode<Claim> {
    return this.#root;
  }

  /** Resolves once all that was invalidated has left the byte count, and its suspects are retired. */
  async swept(): Promise<void> {
    await this.#sweeping;
  }

  slotOf({ path, item, variant }: Key): Slot<Claim> | undefined {
    return this.#root.descend(path)?.slot(item, variant);
  }

  /** Takes the key's slot from any load that had it. */
  claim({ path, item, variant }: Key, claim: Claim): Slot<Claim> {
    const node = this.#root.descend(path) ?? this.#grow(path);
    const slot = node.slot(item, variant) ?? node.addSlot(item, variant);
    slot.claim = claim;
    return slot;
  }

  /** False once an invalidation or a later load has taken the slot. */
  owns(slot: Slot<Claim>, claim: Claim): boolean {
    return slot.claim === claim && slot.node.attached;
  }

  /** Ends the claim and leaves any value as it is. */
  release(slot: Slot<Claim>): void {
    slot.claim = undefined;
    if (!slot.stamp) this.#unlink(slot);
  }

  /**
   * Stores the value of a load that began in `epoch`, if there is room, and ends the claim. Returns
   * whether the slot held a different value before.
   */
  fill(slot: Slot<Claim>, stamp: Stamp, bytes: Buffer, epoch: number): boolean {
    const { stamp: old, hitSecond } = slot;
    if (old?.missing === stamp.missing && unpack(slot).equals(bytes)) {
      slot.stamp = stamp;
      slot.claim = undefined;
      if (slot.hitEpoch < epoch) slot.hitEpoch = NEVER;
      return false;
    }
    if (old) this.#empty(slot);
    const { content, template } = pack(slot, bytes);
    slot.content = content;
    slot.template = template;
    this.#use(template, 1);
    const size = sizeOf(slot);
    if (this.#makeRoom(size + GROUP_BYTES)) {
      slot.stamp = stamp;
      slot.hitSecond = hitSecond === NEVER ? NEVER : HIT_BEFORE_RELOAD;
      this.#eviction.add(slot);
      slot.node.count(1);
      stamp.region.entries++;
      stamp.region.bytes += size;
    } else {
      this.#use(template, -1);
      stamp.region.evictions++;
    }
    this.release(slot);
    return old !== undefined;
  }

  /** An unchecked hit makes the value suspect. */
  noteHit(slot: Slot<Claim>, second: number, checked: boolean): void {
    this.#eviction.noteHit(slot, second);
    if (!checked || slot.stamp?.caution) slot.hitEpoch = this.epochs.current;
  }

  confirmRetired({ path, item }: Key, bytes: Buffer, epoch: number): void {
    this.#suspects.confirm(path, item, bytes, epoch);
  }

  /** Drops the value and the claim. Returns 1 if the slot held a value, and 0 if not. */
  remove(slot: Slot<Claim>): number {
    const stored = slot.stamp ? 1 : 0;
    if (stored) this.#empty(slot);
    this.release(slot);
    return stored;
  }

  /** Returns how many values were dropped. A subtree of any size goes out of reach at once. */
  invalidate({ path, items, where, sparesLoads, unless, exceptLoad, marks }: Scope): number {
    const node = this.#root.descend(path);
    if (!node) return 0;
    if (marks) return this.#mark(node, marks, where);
    if (unless) return this.#dropUnless(node, unless, exceptLoad);
    if (!items && !where) return this.#detach(node);
    const slots = items ? items.flatMap((item) => node.slotsOf(item)) : [...node.ownSlots()];
    let dropped = 0;
    for (const slot of slots) {
      const matches =
        !where || (slot.stamp ? !slot.stamp.missing && where(unpack(slot)) : !sparesLoads);
      if (matches) dropped += this.remove(slot);
    }
    return dropped;
  }

  #dropUnless(node: ScopeNode<Claim>, keeps: (bytes: Buffer) => boolean, load: unknown): number {
    const before = node.stored;
    for (const slot of [...node.ownSlots()]) {
      if (slot.stamp?.missing === false && keeps(unpack(slot))) continue;
      if (load && slot.claim === load) this.#empty(slot);
      else this.remove(slot);
    }
    return before - node.stored;
  }

  #mark(node: ScopeNode<Claim>, items: readonly string[], where: Scope['where']): number {
    const slots = [...node.ownSlots()];
    if (where && !slots.some((slot) => slot.stamp && where(unpack(slot)))) return 0;
    const before = nodeSize(node);
    const marks = (node.marks ??= new Marks());
    // A slot without a stamp awaits its first load, which may need any of the marks.
    marks.forgetBefore(
      slots.reduce((oldest, { stamp }) => Math.min(oldest, stamp?.loadedAt ?? -Infinity), Infinity),
    );
    marks.add(items, this.#now());
    this.#sharedBytes += nodeSize(node) - before;
    return marks.overflows ? this.#detach(node) : 0;
  }

  #grow(path: Path): ScopeNode<Claim> {
    let node = this.#root;
    for (const name of path) {
      const children = (node.children ??= new Map<string, ScopeNode<Claim>>());
      const child = children.get(name) ?? new ScopeNode(node, name);
      if (!children.has(name)) this.#sharedBytes += nodeSize(child);
      children.set(name, child);
      node = child;
    }
    return node;
  }

  /** Slots of a detached subtree stay linked: the sweep is still walking them. */
  #unlink(slot: Slot<Claim>): void {
    if (!slot.node.attached) return;
    slot.node.removeSlot(slot);
    this.#prune(slot.node);
  }

  #prune(node: ScopeNode<Claim>): void {
    if (!node.parent || !node.empty) return;
    node.parent.children?.delete(node.name);
    node.detached = true;
    this.#sharedBytes -= nodeSize(node);
    this.#prune(node.parent);
  }

  #detach(node: ScopeNode<Claim>): number {
    const { parent, stored } = node;
    node.detached = true;
    if (parent) {
      parent.children?.delete(node.name);
      parent.count(-stored);
      this.#prune(parent);
    } else {
      this.#root = new ScopeNode(undefined, '');
    }
    const sweep = this.#sweep(node, this.epochs.checked);
    if (!advance(sweep)) {
      this.#unswept.push(sweep);
      this.#sweeping ??= this.#sweepInTurns();
    }
    return stored;
  }

  *#sweep(subtree: ScopeNode<Claim>, checked: number): Generator<void> {
    let steps = 0;
    for (const node of subtree.nodes()) {
      const path = node.items && node.path;
      for (const slot of node.ownSlots()) {
        if (slot.stamp) this.#empty(slot, checked, path);
        if (++steps % SWEEP_STRIDE === 0) yield;
      }
      if (node.parent) this.#sharedBytes -= nodeSize(node);
    }
  }

  async #sweepInTurns(): Promise<void> {
    const pacer = new Pacer(1);
    while (this.#unswept.length > 0) {
      await pacer.pause();
      if (advance(this.#unswept[0])) this.#unswept.shift();
    }
    this.#sweeping = undefined;
  }

  /**
   * Takes the value out of a slot, and hands it to the `SuspectKeeper` if it is still suspect.
   * `checked` is the epoch of the last check that had ended when the value became unreachable.
   */
  #empty(slot: Slot<Claim>, checked = this.epochs.checked, path?: Path): void {
    const { stamp, item, content, template, hitSecond, hitEpoch } = slot;
    if (!stamp) return;
    this.#eviction.remove(slot);
    slot.node.count(-1);
    stamp.region.entries--;
    stamp.region.bytes -= sizeOf(slot);
    this.#use(template, -1);
    if (stamp.tracking && hitEpoch !== NEVER && this.#now() < suspectUntil(hitSecond)) {
      const { label } = stamp.tracking;
      const logged = stamp.tracking.logged && !stamp.caution;
      const cleared = logged && hitEpoch < checked;
      const awaitsCheck = logged && checked > 0 && checked === this.epochs.checked;
      const copy = { item, label, content, template, hitSecond, hitEpoch, awaitsCheck };
      if (!cleared) this.#suspects.retire(path ?? slot.node.path, copy);
    }
    slot.stamp = slot.template = undefined;
    slot.content = '';
    slot.hitSecond = slot.hitEpoch = NEVER;
  }

  #use(template: Template | undefined, change: 1 | -1): void {
    if (!template) return;
    template.users += change;
    const firstOrLast = template.users === (change === 1 ? 1 : 0);
    if (firstOrLast) this.#sharedBytes += change * contentSize(template.bytes);
  }

  /**
   * Evicts until `size` more bytes fit, or returns false. Evicting a suspect value frees nothing,
   * because the `SuspectKeeper` takes it over. So the cache and the keeper also have a joint bound, at
   * which new values are turned away until the keeper forgets some copies.
   */
  #makeRoom(size: number): boolean {
    const { maxBytes, maxEntries } = this.#bounds;
    const together = this.bytes + this.#suspects.bytes + size;
    if (
      size > maxBytes ||
      (this.#suspects.bytes > maxBytes * SUSPECT_ALLOWANCE &&
        together > maxBytes * (1 + SUSPECT_ALLOWANCE))
    )
      return false;
    while (this.bytes + size > maxBytes || this.#eviction.count >= maxEntries) {
      const { victim } = this.#eviction;
      if (!victim?.stamp) return false;
      victim.stamp.region.evictions++;
      this.#empty(victim);
      if (victim.claim === undefined) this.#unlink(victim);
    }
    return true;
  }
}

/** Returns whether the sweep is finished. */
function advance(sweep: Iterator<void>): boolean {
  return sweep.next().done === true;
}

function pack({ node, item }: Slot, bytes: Buffer): Packed {
  if (item === '' || bytes.length > MAX_PACKED_BYTES) return plain(ownCopy(bytes));
  let template = node.template?.users ? node.template : undefined;
  let content = difference(bytes, template);
  if (bytes.length >= MIN_TEMPLATE_BYTES && content.length > bytes.length / 2) {
    template = node.template = new Template(bytes);
    content = difference(bytes, template);
  }
  return { content, template };
}

function contentSize(content: Buffer | string): number {
  return content.length + (typeof content === 'string' ? 0 : OVERHEAD.buffer);
}

function sizeOf({ item, variant, content }: Slot): number {
  return OVERHEAD.slot + item.length + variant.length + contentSize(content);
}

function nodeSize({ name, marks }: ScopeNode): number {
  return OVERHEAD.node + name.length + (marks?.bytes ?? 0);
}
