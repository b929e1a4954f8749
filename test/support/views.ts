import type { Request } from './client.js';
import type { Fields } from './codec.js';
import * as hive from './hive.js';

export const FLUSH_VIEW = 'hms_cache.flush_metadata_cache';

export const definitionOf = (view: Fields) =>
  JSON.parse(Buffer.from(view[10].split(' ')[3], 'base64').toString());

/** The view with its definition changed, as Trino sends it for COMMENT ON VIEW. */
export function redefined(view: Fields, changes: object) {
  const text = Buffer.from(JSON.stringify({ ...definitionOf(view), ...changes })).toString(
    'base64',
  );
  return { ...view, 10: `/* Presto View: ${text} */` };
}

export const commentOn = (view: Fields, comment: unknown): Request =>
  hive.alterTable(`${view[2]}.${view[1]}`, redefined(view, { comment }));
