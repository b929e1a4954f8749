import fc from 'fast-check';

export const RUNS = {
  numRuns: Number(process.env.FUZZ_RUNS ?? 1000),
  seed: Number(process.env.SEED ?? 1),
};

export const damage = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(16), fc.nat(255))), {
  maxLength: 3,
});

export function damaged(bytes: Buffer, edits: [number, number][]) {
  const copy = Buffer.from(bytes);
  for (const [at, byte] of edits) copy[at % copy.length] = byte;
  return copy;
}
