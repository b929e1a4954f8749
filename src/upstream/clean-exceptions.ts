import { MessageType } from '../wire/protocol.js';
import type { Reply } from '../wire/protocol.js';
import { resultField } from '../wire/result.js';
import { isUnknownMethod } from './own-calls.js';

/*
 * The metastore keeps one database transaction for each connection, and some calls throw with it
 * still open. Later writes on that connection are acknowledged, and then rolled back when it
 * closes. So a connection that has answered with an exception is not used again, except after the
 * few below, which are too common to pay a new connection for. A test against every Hive version
 * shows that they leave no transaction open.
 */

/** The result field of the exception, by method. All but the last are "not found". */
export const CLEAN_EXCEPTIONS: ReadonlyMap<string, number> = new Map([
  ['get_database', 1],
  ['get_database_req', 1],
  ['get_table', 2],
  ['get_table_req', 2],
  ['get_partition', 2],
  ['get_partition_with_auth', 2],
  ['get_config_value', 1],
]);

export function isCleanException(method: string, reply: Reply): boolean {
  // The server turns an unknown method away before it reaches any code that uses the database.
  if (reply.type !== MessageType.REPLY) return isUnknownMethod(reply);
  return CLEAN_EXCEPTIONS.get(method) === resultField(reply.body);
}
