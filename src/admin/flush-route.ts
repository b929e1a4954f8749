import type { FastifyInstance } from 'fastify';
import type { Parts } from '../cli/parts.js';
import type { FlushAnswer } from './api.js';
import { parseFlush } from './flush-request.js';
import { badRequest, HttpError } from './http-error.js';
import { guarded, integer, list, object, refusal, STRING, text } from './schema.js';

const schema = guarded(
  'Drop everything, a schema, a table or some partitions from the cache',
  object(
    'The flush is done.',
    { flushed: integer('Entries dropped on this replica.') },
    { warning: text('Set if nothing matched.') },
  ),
  {
    body: object(
      "The arguments of Trino's flush_metadata_cache. {} flushes everything.",
      {},
      {
        catalog_name: text(
          "The Hive catalog, if not the default one. This is not Trino's catalog.",
        ),
        schema_name: text('Alone, all in the schema.'),
        table_name: text('Without a partition, all of the table.'),
        partition_columns: list(
          STRING,
          'In any order. A subset flushes every partition that matches.',
        ),
        partition_values: list(STRING, 'One plain, unescaped value for each column.'),
        partition_column: list(STRING, 'The older name of partition_columns.'),
        partition_value: list(STRING, 'The older name of partition_values.'),
      },
    ),
  },
  { 503: refusal('The other replicas could not be told.') },
);

export function addFlushRoute(
  admin: FastifyInstance,
  { policy, invalidator, replicas, log }: Parts,
): void {
  admin.post<{ Body: string | undefined }>(
    '/v1/flush_metadata_cache',
    { schema },
    async (request): Promise<FlushAnswer> => {
      if (request.url.includes('?'))
        throw badRequest('a query string is not read; send the scope as a JSON body');
      const change = parseFlush(request.body, policy.defaultCatalog, invalidator.columnsOf);
      const { named, listings } = await invalidator.apply([change], 'flush');
      // Listings go whatever the name is, so counting them alone would hide a mistyped one.
      const flushed = named > 0 ? named + listings : 0;
      const announced = (await replicas?.announceFlush([change])) ?? true;
      log.info(
        { scope: change, flushed, client: request.ip, agent: request.headers['user-agent'] },
        'Flushed',
      );
      if (!announced) {
        throw new HttpError(
          503,
          `the other replicas were not flushed (${replicas?.failure ?? 'Valkey is not joined yet'}); all will flush once it is back`,
        );
      }
      if (flushed > 0) return { flushed };
      const also = listings > 0 ? ', though the listings that could name it were dropped' : '';
      const where = replicas ? ' on this replica (the others were flushed too)' : '';
      const catalog =
        'catalog' in change && change.catalog !== policy.defaultCatalog
          ? "; catalog_name is Hive's catalog, not Trino's"
          : '';
      return {
        flushed,
        warning: `nothing was cached in this scope${where}${also}: if you expected entries, check the names${catalog}`,
      };
    },
  );
}
