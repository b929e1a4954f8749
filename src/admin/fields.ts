import { closest } from 'fastest-levenshtein';
import { normalize } from '../catalog/names.js';
import { quoted } from '../runtime/errors.js';
import { badRequest } from './http-error.js';

export type Fields = Readonly<Record<string, unknown>>;

export function refuseUnknown(fields: Fields, known: readonly string[]): void {
  for (const name of Object.keys(fields)) {
    if (known.includes(name)) continue;
    const hint =
      known.length > 0
        ? `; the nearest known one is ${closest(name.slice(0, 100).toLowerCase(), known)}`
        : '';
    throw badRequest(`unknown field ${quoted(name)}${hint}`);
  }
}

/** Normalised as the metastore does it. Undefined only if the field is left out. */
export function nameField(fields: Fields, field: string): string | undefined {
  const value = fields[field];
  if (value === undefined) return undefined;
  if (typeof value !== 'string')
    throw badRequest(`${field} must be a string, not ${kindOf(value)}`);
  const name = normalize(value);
  if (name === '') throw badRequest(`${field} is empty`);
  return name;
}

export function countField(fields: Fields, field: string, most: number): number | undefined {
  const value = fields[field];
  if (value === undefined) return undefined;
  const count = typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : 0;
  if (count < 1 || count > most)
    throw badRequest(`${field} must be a whole number from 1 to ${most}`);
  return count;
}

export function kindOf(value: unknown): string {
  if (value === null) return 'null';
  if (typeof value === 'object') return Array.isArray(value) ? 'an array' : 'an object';
  return `a ${typeof value}`;
}
