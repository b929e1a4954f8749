/* Short forms of JSON Schema, for the routes and so for /openapi.json. */

export type Schema = Readonly<Record<string, unknown>>;

export const text = (description: string): Schema => ({ type: 'string', description });
export const number = (description: string): Schema => ({ type: 'number', description });
export const integer = (description: string): Schema => ({ type: 'integer', description });
export const boolean = (description: string): Schema => ({ type: 'boolean', description });
export const choice = (values: readonly string[], description: string): Schema => ({
  ...text(description),
  enum: values,
});
export const list = (items: Schema, description: string): Schema => ({
  type: 'array',
  items,
  description,
});
export const orNull = (schema: Schema): Schema => ({ ...schema, nullable: true });
export const STRING: Schema = { type: 'string' };

export function object(
  description: string,
  required: Record<string, Schema>,
  optional: Record<string, Schema> = {},
): Schema {
  const names = Object.keys(required);
  const properties = { ...required, ...optional };
  return {
    type: 'object',
    description,
    properties,
    ...(names.length > 0 && { required: names }),
    additionalProperties: false,
  };
}

export const refusal = (description: string): Schema =>
  object(description, { error: text('The cause.') });

/** The schema of a route that needs the token. */
export function guarded(
  summary: string,
  answer: Schema,
  more: Schema = {},
  refusals: Record<number, Schema> = {},
): Schema {
  const response = {
    200: answer,
    400: refusal('The request has a mistake. Nothing was done.'),
    401: refusal('The token is missing or wrong.'),
    403: refusal('No token is set, and the caller is not local.'),
    ...refusals,
  };
  return { summary, security: [{ token: [] }], response, ...more };
}

export const TABLE_NAME = {
  catalog_name: text('The Hive catalog.'),
  schema_name: text('The schema.'),
  table_name: text('The table.'),
};
