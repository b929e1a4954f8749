import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually, run } from '../systems/process.js';
import { startProxy } from '../systems/proxy.js';
import { Client } from './client.js';
import * as hive from './hive.js';
import { ScriptedMetastore } from './scripted-metastore.js';

/** Every leaf of a JSON value, as its path and its type. */
function fieldsOf(value: unknown, path: string): string[] {
  if (Array.isArray(value)) return value.flatMap((each) => fieldsOf(each, `${path}[]`));
  if (value === null) return [`${path} null`];
  if (typeof value !== 'object') return [`${path} ${typeof value}`];
  return Object.entries(value).flatMap(([key, each]) => fieldsOf(each, `${path}.${key}`));
}

/** Every field that a JSON schema declares. */
function declaredFields(schema: any, path: string): string[] {
  if (schema?.items) return declaredFields(schema.items, `${path}[]`);
  return Object.entries(schema?.properties ?? {}).flatMap(([key, each]) => [
    `${path}.${key}`,
    ...declaredFields(each, `${path}.${key}`),
  ]);
}

async function commandLine(entry: string) {
  const help = (...command: string[]) => run(process.execPath, [entry, ...command, '--help']);
  const flagsIn = (text: string) =>
    [...text.matchAll(/^ {2}(-.*?)(?: {2}|$)/gm)].map(([, flag]) => flag);
  const overview = await help();
  const lines = flagsIn(overview).map((flag) => `flag ${flag}`);
  for (const [, name, operands] of overview.matchAll(/^ {2}(\w+) \[options]( \S+)?/gm)) {
    lines.push(`command ${name}${operands ?? ''}`);
    lines.push(...flagsIn(await help(name)).map((flag) => `flag ${name} ${flag}`));
  }
  return lines;
}

async function adminPort(entry: string) {
  const hms = Object.assign(await new ScriptedMetastore().start(), { listener: 'Any', eventId: 1 });
  hms.put('db.t', { parameters: { numFiles: '100', totalSize: '100' }, location: 's3://b' });
  const proxy = await startProxy(hms.uri, {}, { entry });
  try {
    const { admin } = proxy;
    const client = await Client.connect(proxy.port);
    await client.ok(hive.getTable('db.t'));
    client.close();
    await eventually('the report', async () => (await admin.get('/v1/advice')).layout.length > 0);

    const lines: string[] = [];
    for (const line of (await admin.request('/metrics')).text.split('\n')) {
      const series = line.replace(/ \S+$/, '').replace(/(metastore|version)="[^"]*"/, '$1');
      if (line.startsWith('# TYPE hms_cache_')) lines.push(`metric ${line.slice(7)}`);
      else if (line.startsWith('hms_cache_')) lines.push(`series ${series}`);
    }
    const { paths } = await admin.get('/openapi.json');
    for (const [url, operations] of Object.entries<any>(paths)) {
      for (const [method, { parameters = [], requestBody, responses }] of Object.entries<any>(
        operations,
      )) {
        const route = `${method.toUpperCase()} ${url}`;
        const json = (part) => part?.content?.['application/json']?.schema;
        lines.push(
          `route ${route}`,
          ...parameters.map(({ name }) => `query ${route} ${name}`),
          ...declaredFields(json(requestBody), `body ${route} `),
          ...declaredFields(json(responses[200]), `declared ${route} `),
        );
        if (method !== 'get' || !url.startsWith('/v1/')) continue;
        const query = url === '/v1/table' ? '?schema_name=db&table_name=t' : '';
        lines.push(...fieldsOf(await admin.get(url + query), `reply ${route} `));
      }
    }
    return [...lines, ...fieldsOf((await admin.flush({})).json, 'reply flush ')];
  } finally {
    await proxy.stop();
    await hms.stop();
  }
}

/** All that a program can rely on in the built project at `root`, one line for each thing. */
export async function publicSurface(root: string) {
  const { bin } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const entry = join(root, bin['hms-cache']);
  const { SETTINGS } = await import(join(root, 'dist/config/settings.js'));
  const settings = [...SETTINGS].map(([key]) => `setting ${key}`);
  const lines = [
    `entry ${bin['hms-cache']}`,
    ...settings,
    ...(await commandLine(entry)),
    ...(await adminPort(entry)),
  ];
  return [...new Set(lines)].sort();
}
