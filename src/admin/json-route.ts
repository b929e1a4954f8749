import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { REFUSAL } from './api.js';
import { badRequest } from './http-error.js';
import { parseInput, parseJsonBody } from './input.js';

interface JsonRoute<Input extends z.ZodObject, Output extends z.ZodType> {
  readonly url: string;
  readonly summary: string;
  /** The query string of a GET, or the JSON body of a POST. */
  readonly input?: Input;
  /** Makes the route a POST, and says what to send if the body is left out. */
  readonly post?: { readonly hintIfEmpty: string };
  readonly output: Output;
  /** What each further status means. */
  readonly refusals?: Readonly<Record<number, string>>;
  handle(
    input: z.output<Input>,
    request: FastifyRequest,
  ): z.output<Output> | Promise<z.output<Output>>;
}

const COMMON_REFUSALS = {
  400: 'The request has a mistake. Nothing was done.',
  401: 'The token is missing or wrong.',
  403: 'No token is set, and the caller is not local.',
};

export function jsonSchema(schema: z.ZodType, io: 'input' | 'output' = 'output'): object {
  return z.toJSONSchema(schema, { target: 'openapi-3.0', io });
}

/** Adds a route that needs the token. Its schemas check the input, type the handler and fill /openapi.json. */
export function addJsonRoute<Input extends z.ZodObject, Output extends z.ZodType>(
  admin: FastifyInstance,
  route: JsonRoute<Input, Output>,
): void {
  const { url, summary, input, post, output } = route;
  const refusals = Object.entries({ ...COMMON_REFUSALS, ...route.refusals }).map(
    ([status, meaning]) => [status, jsonSchema(REFUSAL.describe(meaning))] as const,
  );
  admin.route({
    url,
    method: post ? 'POST' : 'GET',
    schema: {
      summary,
      security: [{ token: [] }],
      response: { 200: jsonSchema(output), ...Object.fromEntries(refusals) },
      ...(input && { [post ? 'body' : 'querystring']: jsonSchema(input.strict(), 'input') }),
    },
    handler: (request) => {
      if (post && request.url.includes('?')) {
        throw badRequest('a query string is not read; send the fields as a JSON body');
      }
      const sent = post
        ? parseJsonBody(request.body, post.hintIfEmpty)
        : { ...(request.query as object) };
      return route.handle((input && parseInput(input, sent)) as z.output<Input>, request);
    },
  });
}
