import { MessageType, Type } from '../wire/protocol.js';
import type { Call, Reply } from '../wire/protocol.js';
import { resultField } from '../wire/result.js';
import { encodeText, fieldHead, splice, STOP, wrap } from '../wire/splice.js';
import { Struct } from '../wire/struct.js';

/**
 * Hive 4.0.1 removed these. Each has a `_req` form whose request struct has the same fields as
 * the old arguments, and whose result wraps the old result in field 1.
 */
export const REMOVED_METHODS: ReadonlySet<string> = new Set([
  'get_table',
  'get_table_objects_by_name',
]);

const CATALOG_FIELD = 4;

export function toRequestForm({ name, body }: Call): Call {
  const args = new Struct(body);
  const field = args.field(1, Type.STRING);
  const [, catalog, database] = /^@([^#]*)#(.*)$/s.exec(args.text(1) ?? '') ?? [];
  // The old form takes the catalog as a prefix, and the new one as a field.
  const request =
    field && catalog
      ? splice(body, [
          [field, encodeText(database)],
          [
            { start: args.end - 1, end: args.end },
            Buffer.concat([fieldHead(Type.STRING, CATALOG_FIELD), encodeText(catalog), STOP]),
          ],
        ])
      : body;
  return { name: `${name}_req`, body: wrap(1, Type.STRUCT, request) };
}

/** Exceptions have the same ids in both forms. */
export function fromRequestForm(reply: Reply): Reply {
  if (reply.type !== MessageType.REPLY || resultField(reply.body) !== 0) return reply;
  const value = new Struct(reply.body, 3).field(1);
  if (!value) return reply;
  return {
    type: reply.type,
    body: wrap(0, value.type, reply.body.subarray(value.start, value.end)),
  };
}
