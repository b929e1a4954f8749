import types from '../../../thrift/generated/metastore_types.js';
import { METHODS } from '../../hive/methods/index.js';
import { encodeCall, exceptionText, isUnknownMethod } from '../../upstream/own-calls.js';
import type { Exchange } from '../../upstream/own-calls.js';
import { MessageType } from '../../wire/protocol.js';
import type { Call } from '../../wire/protocol.js';
import { firstStructAt, resultField } from '../../wire/result.js';
import type { Struct } from '../../wire/struct.js';
import type { Owner } from './served-versions.js';

/** Without it, Hive 3 and later refuse to show an insert-only table. */
const INSERT_ONLY_TABLES = 2;

export class UnreadableError extends Error {
  readonly code = 'UNREADABLE';
}

/** What the metastore holds now; undefined if it says that there is no such object. */
export async function readCurrent(
  exchange: Exchange,
  owner: Owner,
  values: string[],
  defaultCatalog: string,
): Promise<Struct | undefined> {
  // Hive 2 knows no catalogs, so the default one is never named.
  const catalog = owner.catalog === defaultCatalog ? undefined : owner.catalog;
  const database = catalog === undefined ? owner.database : `@${catalog}#${owner.database}`;
  let call: Call = encodeCall((client) => {
    if (owner.kind === 'database') return client.get_database(database);
    if (owner.kind === 'partition') return client.get_partition(database, owner.table, values);
    const capabilities = new types.Capabilities({ values: [INSERT_ONLY_TABLES] });
    return client.get_table_req(new types.TableRequest({ ...owner, catalog, capabilities }));
  });
  let reply = await exchange(call);
  if (owner.kind === 'table' && isUnknownMethod(reply)) {
    call = encodeCall((client) => client.get_table(database, owner.table));
    reply = await exchange(call);
  }

  const rule = METHODS.get(call.name);
  if (reply.type === MessageType.REPLY && rule?.kind === 'read' && rule.shows) {
    if (resultField(reply.body) === rule.notFound) return undefined;
    const object = firstStructAt(reply.body, rule.shows.at);
    if (object) return object;
  }
  throw new UnreadableError(`${call.name} failed: ${exceptionText(reply)}`);
}
