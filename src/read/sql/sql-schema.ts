import { namedIn } from '../../hive/call-objects.js';
import type { DatabaseName } from '../../hive/names.js';
import { openRead } from '../../hive/read-call.js';
import type { ReadCall } from '../../hive/read-call.js';
import type { ReadRule, Rule, WriteRule } from '../../hive/rules.js';
import { quoted, UsageError } from '../../runtime/errors.js';
import type { Answer, Response } from '../../transport/response.js';
import { metaException, retryableError } from '../../upstream/own-calls.js';
import type { Session } from '../../upstream/session.js';
import { MessageType, Type } from '../../wire/protocol.js';
import type { Call } from '../../wire/protocol.js';
import {
  containerHead,
  encodeText,
  encodeTextList,
  envelopeOf,
  fieldHead,
  STOP,
} from '../../wire/splice.js';
import { Struct } from '../../wire/struct.js';
import type { FieldPath } from '../../wire/struct.js';
import { coversSchema, listedViews, withElements } from './listings.js';
import type { RealSchema } from './real-schema.js';
import { definitionOf, encodeSchema, encodeSummary, encodeView, queryOf } from './trino-views.js';
import type { Rows } from './trino-views.js';

export const FLUSH_VIEW = 'flush_metadata_cache';

/** What the schema shows and does. `admin/` provides it. */
export interface SqlContent {
  readonly views: ReadonlyMap<string, () => Rows>;
  /** Rejects with a `UsageError` that names the cause. */
  flush(scope: string, user: string | undefined, client: string): Promise<void>;
}

/** Up to this size, a call is searched for the schema's name before it is opened. */
const SEARCHED_BYTES = 2048;

/**
 * A schema that the proxy answers for by itself. Its tables are Trino views of constants, made anew
 * for each lookup, so Trino shows live figures without a plugin. A comment on one of them is a flush.
 * If the metastore has a schema of the same name, every call goes there instead.
 */
export class SqlSchema {
  readonly #schema: DatabaseName;
  readonly #real: RealSchema;
  readonly #content: SqlContent;
  readonly #mention: RegExp;

  /** The schema's name has only letters, digits and underscores. */
  constructor(schema: DatabaseName, real: RealSchema, content: SqlContent) {
    this.#schema = schema;
    this.#real = real;
    this.#content = content;
    this.#mention = new RegExp(schema.database, 'i');
  }

  /** Undefined for a call that is none of its business. `usual` handles a call as if it were not there. */
  answer(call: Call, rule: Rule, session: Session, usual: () => Answer): Answer | undefined {
    const { catalog } = this.#schema;
    if (rule.kind !== 'read' && rule.kind !== 'write') return undefined;
    if (!this.#isNamedIn(call, rule)) {
      if (rule.kind !== 'read' || !rule.lists || rule.lists.of === 'tables') return undefined;
      const read = openRead(call, rule, catalog);
      return coversSchema(read, this.#schema) ? this.#addToListing(read, usual()) : undefined;
    }
    if (rule.kind === 'read' && !isAnswered(rule)) return undefined;
    return this.#real.isThereFor(session.identity).then((isReal) => {
      if (isReal) return usual();
      return rule.kind === 'read' ? this.#read(call, rule) : this.#write(call, rule, session);
    });
  }

  #isNamedIn(call: Call, rule: Rule): boolean {
    const { body } = call;
    if (body.length <= SEARCHED_BYTES && !this.#mention.test(body.toString('latin1'))) return false;
    const { catalog, database } = this.#schema;
    return namedIn(call, rule, catalog).some(
      (named) => named.database === database && named.catalog === catalog,
    );
  }

  async #addToListing(read: ReadCall, answer: Answer): Promise<Response> {
    const response = await answer;
    const { reply } = response;
    const name = encodeText(this.#schema.database);
    const ofDatabases = read.rule.lists?.of === 'databases';
    const sign = ofDatabases ? name : Buffer.concat([fieldHead(Type.STRING, 1), name]);
    if (!reply || reply.body.includes(sign) || this.#real.exists) return response;
    return {
      ...response,
      reply: withElements(reply, ofDatabases ? [name] : this.#summaries(read)),
    };
  }

  #summaries(read: ReadCall): Buffer[] {
    const names = listedViews(read, [...this.#content.views.keys()]);
    return names.map((name) => encodeSummary(this.#schema, name));
  }

  #read(call: Call, rule: ReadRule): Response {
    const { views } = this.#content;
    const read = openRead(call, rule, this.#schema.catalog);
    const { shows, lists, notFound } = rule;
    if (lists?.of === 'summaries') return listAt('0', this.#summaries(read));
    if (!shows)
      return valueAt('0', Type.LIST, encodeTextList(listedViews(read, [...views.keys()])));
    if (shows.object === 'database')
      return valueAt(shows.at, Type.STRUCT, encodeSchema(this.#schema));

    const names = new Set(namedIn(call, rule, this.#schema.catalog).map(({ table = '' }) => table));
    const found = [...views].filter(([name]) => names.has(name));
    const encoded = found.map(([name, rows]) => encodeView(this.#schema, name, rows()));
    if (notFound === undefined) return listAt(shows.at, encoded);
    if (encoded.length > 0) return valueAt(shows.at, Type.STRUCT, encoded[0]);
    // NoSuchObjectException has the same one field as MetaException.
    const text = `${this.#schema.database} has only the views ${[...views.keys()].join(', ')}`;
    return { outcome: 'local', reply: metaException(notFound, text) };
  }

  async #write(call: Call, rule: WriteRule, { identity, client }: Session): Promise<Response> {
    try {
      await this.#content.flush(this.#scopeIn(call, rule), identity.user, client.peer);
      return { outcome: 'local', reply: { type: MessageType.REPLY, body: successOf(call) } };
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      const text = `hms-cache: ${error.message}`;
      const reply = rule.refusal ? metaException(rule.refusal, text) : retryableError(text);
      return { outcome: 'local', reply };
    }
  }

  /** Throws unless the write sets the comment of the flush view, and leaves its name and query alone. */
  #scopeIn(call: Call, rule: WriteRule): string {
    const { catalog, database } = this.#schema;
    const sends = rule.guard?.object === 'table' ? rule.guard.sends : undefined;
    const [sent] = sends === undefined ? [] : new Struct(call.body).structs(sends, 1);
    const { query, comment } = definitionOf(sent);
    const isOnFlushView = namedIn(call, rule, catalog).every(
      (named) => named.database === database && named.table === FLUSH_VIEW,
    );
    const usage = this.#content.views.get(FLUSH_VIEW);
    if (isOnFlushView && usage && query === queryOf(usage()) && typeof comment === 'string')
      return comment;
    throw new UsageError(
      `the schema ${quoted(database)} belongs to the proxy, and nothing was changed. ` +
        `Its only write is COMMENT ON VIEW ${database}.${FLUSH_VIEW} IS 'SCHEMA.TABLE'`,
    );
  }
}

/** The metastore answers the other reads as for any schema that it does not have. */
function isAnswered({ shows, lists }: ReadRule): boolean {
  return !!lists || shows?.object === 'table' || shows?.object === 'database';
}

/** Only the `_req` form of an alter has a result, which is an empty struct. */
function successOf({ name }: Call): Buffer {
  return name.endsWith('_req') ? Buffer.concat([fieldHead(Type.STRUCT, 0), STOP, STOP]) : STOP;
}

function valueAt(path: FieldPath, type: number, value: Buffer): Response {
  const { opening, closing } = envelopeOf(path, type);
  const body = Buffer.concat([opening, value, closing]);
  return { outcome: 'local', reply: { type: MessageType.REPLY, body } };
}

function listAt(path: FieldPath, structs: readonly Buffer[]): Response {
  const head = containerHead([Type.STRUCT], structs.length);
  return valueAt(path, Type.LIST, Buffer.concat([head, ...structs]));
}
