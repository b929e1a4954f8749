import { buildMethodTable } from '../../src/hive/methods/table.js';
import type { FieldType, Service } from '../systems/service.js';

export const FIELD_IDS_FILE = 'src/hive/methods/field-ids.ts';

const plain = (name: string) => name.replaceAll('_', '').toLowerCase();

/** The ids that a path of names leads through, if this release has all of its fields. */
function idsOf(service: Service, method: string, path: string) {
  const [root, ...steps] = path.match(/\w+|\[]/g)!;
  let type: FieldType | undefined = `${method}_${root}`;
  let ids = '';
  for (const step of steps) {
    if (step === '[]') {
      if (!Array.isArray(type)) return undefined;
      [type, ids] = [type[1], `${ids}[]`];
      continue;
    }
    const field = service[String(type)]?.find(
      (each) => plain(each.name) === plain(step) || each.type === step,
    );
    if (!field) return undefined;
    [type, ids] = [field.type, `${ids}.${field.id}`];
  }
  return ids.slice(1);
}

/** The source of the file, with each path that the method table uses. `services` go from old to new. */
export function fieldIdsSource(services: Service[]) {
  const used: Record<string, Record<string, string>> = {};
  buildMethodTable((method, path) => {
    const newest = services.flatMap((service) => idsOf(service, method, path) ?? []).at(-1);
    if (newest === undefined) throw new Error(`No Hive release has ${path} in ${method}`);
    return ((used[method] ??= {})[path] = newest);
  });
  const lines = Object.entries(used).map(([method, paths]) => {
    const pairs = Object.entries(paths).map(([path, ids]) => `'${path}': '${ids}'`);
    return `  ${method}: { ${pairs.join(', ')} },\n`;
  });
  return `// Generated from Hive's jars by \`npm run generate\`: the ids of the fields that the method table names.
// prettier-ignore
export const FIELD_IDS: Partial<Record<string, Partial<Record<string, string>>>> = {
${lines.join('')}};
`;
}
