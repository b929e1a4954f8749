import { expect, test } from 'vitest';
import { normalize, splitCatalog } from '../../src/hive/names.js';
import {
  canonicalIds,
  escapeValue,
  parsePartitionName,
  partitionId,
  partitionName,
} from '../../src/hive/partition-names.js';

test('a partition is named as Hive names it', () => {
  const spec = {
    columns: ['ds', 'k', 'n', 'u'],
    values: ['2024-01-01 10:00', 'A/b{x}', '', 'é+%'],
  };
  const name = 'ds=2024-01-01 10%3A00/k=A%2Fb%7Bx}/n=__HIVE_DEFAULT_PARTITION__/u=é+%25';
  expect(partitionName(spec)).toBe(name);
  expect(canonicalIds([name])).toEqual({ columns: spec.columns, ids: [partitionId(spec.values)] });
  expect(parsePartitionName('K=100%/x=%3a')).toEqual({
    columns: ['k', 'x'],
    values: ['100%', ':'],
  });
});

test('47 characters are escaped, and a name is canonical only if just those are', () => {
  const characters = Array.from({ length: 256 }, (_, code) => String.fromCharCode(code));
  expect(characters.filter((character) => escapeValue(character) !== character)).toHaveLength(47);
  for (const character of characters) {
    const escaped = `%${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`;
    const canonical = [character, escaped].filter((spelling) => canonicalIds([`k=${spelling}x`]));
    expect(canonical).toEqual([escapeValue(character)]);
  }
});

test('names are trimmed as Java trims them', () => {
  expect([' D\t', 'u\x01', 'u\u00a0'].map(normalize)).toEqual(['d', 'u', 'u\u00a0']);
  expect(splitCatalog('@Other#DB')).toEqual({ catalog: 'other', database: 'db' });
  expect(splitCatalog('a#b')).toEqual({ catalog: undefined, database: 'a#b' });
});
