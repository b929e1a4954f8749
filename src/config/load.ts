import { readFileSync } from 'node:fs';
import { closest, distance } from 'fastest-levenshtein';
import { causeOf, quoted, UsageError } from '../runtime/errors.js';
import { isTrinoKey, OLDER_NAMES, unsupportedBecause } from './trino-properties.js';
import { kerberosSettings } from './kerberos-settings.js';
import { parseProperties } from './properties-file.js';
import type { Assignment } from './properties-file.js';
import { SETTINGS, variableOf } from './settings.js';
import type { Setting, SettingKey, Settings } from './settings.js';

export interface SettingSources {
  readonly file?: string;
  readonly environment: NodeJS.ProcessEnv;
  readonly flags: readonly Assignment[];
}

export interface LoadedSettings {
  readonly settings: Settings;
  readonly warnings: readonly string[];
}

const KEYS = [...SETTINGS.keys()];
/** An unknown key or variable within this edit distance of a known one is taken for a typo. */
const SLIP_DISTANCE = 3;

/** Flags beat the environment, which beats the file. Throws a `UsageError` for any mistake. */
export function loadSettings({ file, environment, flags }: SettingSources): LoadedSettings {
  const warnings: string[] = [];
  const sources = [
    file === undefined ? [] : parseProperties(readSettingsFile(file), file),
    fromEnvironment(environment, warnings),
    flags,
  ];
  // Within one source, a setting's present name beats its older one.
  const rank = ({ key }: Assignment): number => Number(!OLDER_NAMES.has(key));
  const assignments = sources.flatMap((source) => source.toSorted((a, b) => rank(a) - rank(b)));

  const chosen = new Map<string, Assignment>();
  for (const assignment of assignments) {
    const key = OLDER_NAMES.get(assignment.key) ?? assignment.key;
    if (SETTINGS.has(key as SettingKey)) chosen.set(key, assignment);
    else warnings.push(ignoreOrRefuse(assignment));
  }
  const entries = [...SETTINGS].map(([key, setting]) => {
    const assignment = chosen.get(key);
    if (assignment) return [key, valueOf(assignment, setting, environment)];
    return [key, setting.preset === undefined ? undefined : setting.type.parse(setting.preset)];
  });
  const settings = Object.fromEntries(entries) as Settings;
  kerberosSettings(settings);
  return { settings, warnings: [...warnings, ...warningsAbout(settings)] };
}

function readSettingsFile(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (error) {
    throw new UsageError(`cannot read the settings file ${quoted(file)}: ${causeOf(error)}`);
  }
}

function fromEnvironment(environment: NodeJS.ProcessEnv, warnings: string[]): Assignment[] {
  const keyByVariable = new Map(
    [...KEYS, ...OLDER_NAMES.keys()].map((key) => [variableOf(key), key]),
  );
  const assignments: Assignment[] = [];
  for (const [origin, text = ''] of Object.entries(environment)) {
    if (!origin.startsWith('HMS_CACHE_')) continue;
    const key = keyByVariable.get(origin);
    const value = text.trim();
    if (key) {
      assignments.push({ key, value, origin });
      continue;
    }
    const spelled = origin.slice('HMS_CACHE_'.length).toLowerCase().replaceAll('_', '.');
    const unsupported = unsupportedBecause(spelled, value);
    if (unsupported) throw new UsageError(`${origin}: ${unsupported}`);
    // Not an error: Kubernetes sets variables such as HMS_CACHE_PORT for a service of that name.
    const nearest = closest(origin, [...keyByVariable.keys()]);
    const hint = distance(origin, nearest) <= SLIP_DISTANCE ? `; did you mean ${nearest}?` : '';
    warnings.push(`Ignored the unknown variable ${quoted(origin)}${hint}`);
  }
  return assignments;
}

function ignoreOrRefuse({ key, value, origin }: Assignment): string {
  const unsupported = unsupportedBecause(key, value);
  if (unsupported) throw new UsageError(`${origin}: ${quoted(key)} is set, but ${unsupported}`);
  const probe = key.slice(0, 200).toLowerCase();
  const nearest = closest(probe, KEYS);
  if (isTrinoKey(key, distance(probe, nearest) <= SLIP_DISTANCE)) {
    return `${origin}: ignored ${quoted(key)}, a Trino setting that means nothing here`;
  }
  throw new UsageError(
    `${origin}: unknown key ${quoted(key)}; the nearest known key is ${nearest}`,
  );
}

function valueOf(
  { key, value, origin }: Assignment,
  setting: Setting,
  environment: NodeJS.ProcessEnv,
): unknown {
  const text = value
    .replace(/\$\{ENV:([^}]*)}/g, (_, name: string) => {
      const variable = Object.hasOwn(environment, name) ? environment[name] : undefined;
      if (variable !== undefined) return variable;
      throw new UsageError(
        `${origin}: ${key} needs the variable ${quoted(name)}, which is not set`,
      );
    })
    .trim();
  if (text === '' && setting.preset === undefined && !setting.neverEmpty) return undefined;
  const parsed = setting.type.parse(text);
  if (parsed !== undefined) return parsed;
  const hidden = setting.secret || /\/\/.*@/.test(text);
  const shown = text === '' ? 'is empty' : hidden ? 'has a bad value' : `is ${quoted(text)}`;
  const comment = /\s[#!]/.test(text) ? ' (a comment needs a line of its own)' : '';
  throw new UsageError(`${origin}: ${key} ${shown}; expected ${setting.type.expected}${comment}`);
}

/** Returns warnings about valid settings that have no effect, or a surprising one. */
function warningsAbout(settings: Settings): string[] {
  const ttl = settings['hive.metastore-cache-ttl'];
  const refresh = settings['hive.metastore-refresh-interval'] ?? 0;
  const hasKerberos = settings['hive.metastore.authentication.type'] === 'kerberos';
  const notes: [boolean, string][] = [
    [
      hasKerberos && !!settings['cluster.valkey-url'] && !settings['thrift.tokens.secret'],
      'thrift.tokens.secret is not set, so a delegation token works only on the replica that issued it',
    ],
    [
      !!settings['sql.flush-users'] && !settings['sql.schema'],
      'sql.flush-users has no effect without sql.schema',
    ],
    [ttl === 0, 'hive.metastore-cache-ttl is 0s, so nothing is cached'],
    [
      ttl > 0 && refresh >= ttl,
      'hive.metastore-refresh-interval is not below the TTL, so entries expire unrefreshed',
    ],
    [
      settings['cache.freshness'] !== 'strict' &&
        (settings['cache.missing-ttl'] ?? 0) > 0 &&
        settings['hive.metastore-cache.cache-missing'],
      'cache.missing-ttl is set, so "not found" for a table is served unchecked; unset it if Iceberg\'s registerTable is used',
    ],
    [
      settings['cache.freshness'] === 'strict' && settings['cache.serve-stale-for'] > 0,
      'cache.serve-stale-for has no effect with cache.freshness=strict',
    ],
    [
      !!settings['cluster.sentinels'] && !settings['cluster.valkey-url'],
      "cluster.sentinels has no effect without cluster.valkey-url, whose host is the primary's name",
    ],
    [
      !!settings['cluster.tls.server-name'] &&
        !/^(valkeys|rediss):/.test(settings['cluster.valkey-url'] ?? ''),
      'cluster.tls.server-name has no effect unless cluster.valkey-url starts with valkeys://',
    ],
  ];
  return notes.filter(([applies]) => applies).map(([, note]) => note);
}
