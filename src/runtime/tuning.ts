import { Socket } from 'node:net';
import { setFlagsFromString } from 'node:v8';

/** Settings for the whole process. Call it once, before the first connection. */
export function tuneRuntime(): void {
  // With Node's 8 kB, every sixth small reply would allocate a new pool.
  Buffer.poolSize = 64 << 10;
  // V8 would let evicted entries pile up to several times the live heap before collecting them.
  setFlagsFromString('--heap-growing-percent=25');
  if (process.versions.node.startsWith('20.')) varySocketOptions();
}

/**
 * A new socket copies its options and adds to the copy. While all options look alike, Node 20's V8
 * makes new shapes for each copy, which is slow and fills the old heap. Varied ones end that.
 * docs/performance.md gives what this gains.
 */
function varySocketOptions(): void {
  for (let shape = 0; shape < 32; shape++) new Socket({ [`shape${shape}`]: true }).destroy();
}
