import { Client } from '../../support/client.js';
import type { Request } from '../../support/client.js';
import { decode } from '../../support/codec.js';

export const json = (value: unknown) =>
  JSON.stringify(value, (_, each) =>
    typeof each === 'bigint' ? String(each) : each instanceof Map ? [...each].sort() : each,
  );

/** Sorts every list of structs: the order of a joined list may differ, and the server's varies. */
function unordered(value: any, ignoredKey?: string): any {
  if (typeof value !== 'object') return value;
  const inner = ([key, each]: any[]) => [key, unordered(each, ignoredKey)] as const;
  if (value instanceof Map)
    return new Map([...value].filter(([key]) => key !== ignoredKey).map(inner));
  if (!Array.isArray(value)) return Object.fromEntries(Object.entries(value).map(inner));
  const elements = value.map((each) => unordered(each, ignoredKey));
  return typeof value[0] === 'object'
    ? elements.sort((a, b) => json(a).localeCompare(json(b)))
    : elements;
}

type Ending = Awaited<ReturnType<Client['call']>> | undefined;

/** How a call ended, without what it returned. */
export function endingOf(reply: Ending) {
  return reply ? { field: reply.field, applicationError: reply.applicationError } : 'hung up';
}

/**
 * What a reply says. The server stamps the `public` role with the time of asking, and does not sort
 * the names that match some values.
 */
export function meaning([method]: Request, reply: Ending, ignoredKey?: string) {
  if (reply?.error !== undefined || !reply) return endingOf(reply);
  const decoded = decode(reply.body);
  if (method === 'get_partition_names_ps') return decoded[0]?.sort();
  return method.includes('role')
    ? json(decoded).replace(/\d{10}/g, '')
    : unordered(decoded, ignoredKey);
}

/** A client that connects again after it was hung up on, or got an exception that may end in that. */
export class Caller {
  #client: Client | undefined;

  constructor(
    readonly port: number,
    readonly user?: string,
  ) {}

  /** Undefined if it was hung up on. */
  async call(request: Request): Promise<Ending> {
    this.#client ??= await Client.connect(this.port, { user: this.user });
    const reply = await this.#client.call(request).catch(() => undefined);
    if (!reply || reply.applicationError !== undefined) this.close();
    return reply;
  }

  /** On a new connection, which no earlier failure can have spoiled. */
  async callAlone(request: Request) {
    this.close();
    return this.call(request).finally(() => this.close());
  }

  close() {
    this.#client?.close();
    this.#client = undefined;
  }
}
