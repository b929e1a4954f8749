import type { Key, Scope } from './types.js';

/**
 * A set of scopes that can tell whether any of them covers a key. It counts references, because the
 * same scope may be added several times.
 */
export class ScopeSet {
  readonly #children = new Map<string, ScopeSet>();
  readonly #items = new Map<string, number>();
  #whole = 0;

  get empty(): boolean {
    return this.#whole === 0 && this.#items.size === 0 && this.#children.size === 0;
  }

  change(scope: Scope, by: 1 | -1, depth = 0): void {
    if (depth < scope.path.length) {
      const name = scope.path[depth];
      const child = this.#children.get(name) ?? new ScopeSet();
      child.change(scope, by, depth + 1);
      if (child.empty) this.#children.delete(name);
      else this.#children.set(name, child);
    } else if (scope.items) {
      for (const item of scope.items) {
        const count = (this.#items.get(item) ?? 0) + by;
        if (count === 0) this.#items.delete(item);
        else this.#items.set(item, count);
      }
    } else {
      this.#whole += by;
    }
  }

  covers(key: Pick<Key, 'path' | 'item'>, depth = 0): boolean {
    if (this.#whole > 0) return true;
    if (depth === key.path.length) return this.#items.has(key.item);
    return this.#children.get(key.path[depth])?.covers(key, depth + 1) ?? false;
  }
}
