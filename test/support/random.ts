/** A small seeded generator, so that a failing run can be repeated. */
export function seeded(seed: number) {
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  const below = (count: number) => Math.floor(next() * count);
  const pick = <Item>(items: readonly Item[]) => items[below(items.length)];
  return {
    below,
    pick,
    chance: (share: number) => next() < share,
    /** Up to `most` picks, with repeats. */
    some: <Item>(items: readonly Item[], most: number) =>
      Array.from({ length: 1 + below(most) }, () => pick(items)),
  };
}

export type Random = ReturnType<typeof seeded>;
