import type { Request } from './client.js';
import { Typed } from './codec.js';

/** Each is tried in place of each text of a call. None can name a folder that exists. */
const BAD_TEXTS = ['', 'missing', 'nofs://a b/= "(', 'x'.repeat(4100)];

type Spoiled = [how: string, value: unknown];

function* spoilValue(value: any, depth: number): Generator<Spoiled> {
  if (typeof value === 'string') {
    for (const text of BAD_TEXTS) yield [`=${text.slice(0, 8)}`, text];
  } else if (typeof value === 'number') {
    yield ['=-7', -7];
  } else if (value instanceof Typed) {
    if (!Array.isArray(value.value)) return;
    for (const [how, list] of spoilValue(value.value, depth))
      yield [how, new Typed(value.type, list, value.inner)];
  } else if (value instanceof Map) {
    if (value.size > 0) yield ['={}', new Map()];
    if (value.size > 0) yield ['={missing}', new Map([['missing', 'missing']])];
  } else if (Array.isArray(value)) {
    if (value.length === 0) return;
    yield ['=[]', []];
    yield [' twice', [...value, ...value]];
    for (const [how, first] of spoilValue(value[0], depth))
      yield [`[0]${how}`, [first, ...value.slice(1)]];
  } else if (typeof value === 'object' && depth > 0) {
    for (const [id, field] of Object.entries(value)) {
      if (field === undefined) continue;
      yield [`.${id} unset`, { ...value, [id]: undefined }];
      for (const [how, spoiled] of spoilValue(field, depth - 1))
        yield [`.${id}${how}`, { ...value, [id]: spoiled }];
    }
  }
}

/**
 * The call with one value unset, empty, missing, malformed, too long or repeated, in each way.
 * `depth` is how many structs deep it goes.
 */
export function spoiledCalls([method, args]: Request, depth: number) {
  return [...spoilValue(args, depth)].map(([how, spoiled]) => ({
    how,
    request: [method, spoiled] as Request,
  }));
}
