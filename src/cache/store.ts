import { Pacer } from '../runtime/pacer.js';
import { History, servedLately } from './history.js';
import type { Served } from './history.js';
import { difference, MAX_PACKED_BYTES, ownCopy, plain, Template, unpack } from './packing.js';
import type { Packed } from './packing.js';
import { Recency } from './recency.js';
import { NEVER, ScopeNode } from './tree.js';
import type { Slot } from './tree.js';
import type { Key, Path, Scope, Stamp } from './types.js';
import { GROUP_BYTES } from './use-order.js';

export interface Bounds {
  readonly maxBytes: number;
  readonly maxEntries: number;
}

/** What V8 spends on bookkeeping, as measured on 64-bit Node. A slot in a full group takes less. */
const OVERHEAD = { slot: 300, buffer: 250, node: 350, remembered: 150 };
/** The history may take this much beyond the bound. What it needs past that, the cache gives up. */
const HISTORY_ALLOWANCE = 0.25;
const MIN_TEMPLATE_BYTES = 256;
const SWEEP_STRIDE = 2000;

/** The tree of slots and its byte count. It knows nothing of ages or of what a load is. */
export class Store<Claim> {
  readonly history = new History();
  readonly #bounds: Bounds;
  readonly #now: () => number;
  readonly #recency = new Recency<Slot<Claim>>();
  #root = new ScopeNode<Claim>(undefined, '');
  /** Bytes of nodes and templates, which entries share. */
  #sharedBytes = 0;
  readonly #unswept: Iterator<void>[] = [];
  #sweeping: Promise<void> | undefined;

  constructor(bounds: Bounds, now: () => number) {
    this.#bounds = bounds;
    this.#now = now;
  }

  get bytes(): number {
    return this.#recency.bytes + this.#sharedBytes;
  }

  get root(): ScopeNode<Claim> {
    return this.#root;
  }

  /** Resolves once all that was invalidated has left the byte count and reached the history. */
  async swept(): Promise<void> {
    await this.#sweeping;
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

  /** Ends the claim with a new value. Returns whether it differs from the value it replaces. */
  fill(slot: Slot<Claim>, stamp: Stamp, bytes: Buffer): boolean {
    const { stamp: old, servedAt } = slot;
    if (old?.missing === stamp.missing && old.rememberAs === stamp.rememberAs) {
      if (unpack(slot).equals(bytes)) {
        slot.stamp = stamp;
        slot.claim = undefined;
        return false;
      }
    }
    if (old) this.#empty(slot);
    const { content, template } = pack(slot, bytes);
    slot.content = content;
    slot.template = template;
    this.#use(template, 1);
    const size = sizeOf(slot);
    if (this.#makeRoom(size + GROUP_BYTES)) {
      slot.stamp = stamp;
      // The new value has not been served, but a hot key stays among the proven ones.
      slot.servedAt = servedAt === NEVER ? NEVER : NEVER - 1;
      this.#recency.add(slot, size);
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

  /** Notes a hit. The first of each minute leaves the slot's group, lest it keep cold ones cached. */
  serve(slot: Slot<Claim>, second: number): void {
    if (slot.servedAt < second - (second % 60)) {
      const size = sizeOf(slot);
      this.#recency.remove(slot, size);
      slot.servedAt = second;
      this.#recency.add(slot, size);
    } else {
      slot.servedAt = second;
      this.#recency.touch(slot);
    }
  }

  /** Drops the value and the claim. Returns how many values that was. */
  remove(slot: Slot<Claim>): number {
    const stored = slot.stamp ? 1 : 0;
    if (stored) this.#empty(slot);
    this.release(slot);
    return stored;
  }

  /** Returns how many values were dropped. A subtree of any size goes out of reach at once. */
  invalidate({ path, items, where }: Scope): number {
    const node = this.#root.descend(path);
    if (!node) return 0;
    if (!items && !where) return this.#detach(node);
    const slots = items ? items.flatMap((item) => node.slotsOf(item)) : [...node.ownSlots()];
    let dropped = 0;
    for (const slot of slots) {
      const matches = !where || !slot.stamp || (!slot.stamp.missing && where(unpack(slot)));
      if (matches) dropped += this.remove(slot);
    }
    return dropped;
  }

  forgetOldHistory(): void {
    void this.history.forgetOld(this.#now(), ({ template }: Served) => this.#use(template, -1));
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
    const sweep = this.#sweep(node);
    if (!advance(sweep)) {
      this.#unswept.push(sweep);
      this.#sweeping ??= this.#sweepInTurns();
    }
    return stored;
  }

  *#sweep(subtree: ScopeNode<Claim>): Generator<void> {
    let steps = 0;
    for (const node of subtree.nodes()) {
      const historyKey = node.items && History.keyOf(node.path);
      for (const slot of node.ownSlots()) {
        if (slot.stamp) this.#empty(slot, historyKey);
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

  /** Takes the value out of a slot, and into the history if a client may have built on it. */
  #empty(slot: Slot<Claim>, historyKey?: string): void {
    const { stamp, item, content, template, servedAt } = slot;
    if (!stamp) return;
    const size = sizeOf(slot);
    this.#recency.remove(slot, size);
    slot.node.count(-1);
    stamp.region.entries--;
    stamp.region.bytes -= size;
    const label = stamp.rememberAs;
    if (label !== undefined && servedLately(servedAt, this.#now())) {
      const kept = OVERHEAD.remembered + item.length + contentSize(content);
      const served = { item, label, content, template, servedAt, size: kept };
      this.history.add(historyKey ?? History.keyOf(slot.node.path), served);
    } else {
      this.#use(template, -1);
    }
    slot.stamp = slot.template = undefined;
    slot.content = '';
    slot.servedAt = NEVER;
  }

  #use(template: Template | undefined, change: 1 | -1): void {
    if (!template) return;
    template.users += change;
    const firstOrLast = template.users === (change === 1 ? 1 : 0);
    if (firstOrLast) this.#sharedBytes += change * contentSize(template.bytes);
  }

  /**
   * Evicting a value that was served lately only moves it to the history. Once that has used its
   * allowance such values stay, and newcomers are turned away: memory stays bounded, and nothing
   * is served that could not be remembered.
   */
  #makeRoom(size: number): boolean {
    const { maxBytes, maxEntries } = this.#bounds;
    if (size > maxBytes) return false;
    for (;;) {
      const excess = this.history.bytes - maxBytes * HISTORY_ALLOWANCE;
      const fits = this.bytes + Math.max(excess, 0) + size <= maxBytes;
      if (fits && this.#recency.count < maxEntries) return true;
      const victim = this.#recency.victim(this.#now(), !fits && excess >= 0);
      if (!victim?.stamp) return false;
      victim.stamp.region.evictions++;
      this.#empty(victim);
      if (victim.claim === undefined) this.#unlink(victim);
    }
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

function nodeSize({ name }: ScopeNode): number {
  return OVERHEAD.node + name.length;
}
