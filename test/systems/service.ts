import { join } from 'node:path';
import type { HiveVersion } from './install.js';
import { hiveClassPath, testJava } from './metastore.js';
import { run } from './process.js';

/** A name, or a container's name followed by its element types. */
export type FieldType = string | FieldType[];
export interface Field {
  id: number;
  name: string;
  type: FieldType;
}

/** Structs by name, with `METHOD_args` and `METHOD_result` for each method. */
export type Service = Partial<Record<string, Field[]>>;

export async function runJava(version: HiveVersion, source: string, ...args: string[]) {
  const path = join(import.meta.dirname, 'hive', source);
  const options = ['-XX:TieredStopAtLevel=1', '-cp', await hiveClassPath(version)];
  return run(await testJava(), [...options, path, ...args]);
}

/** The Thrift service, as that release's own jars have it. */
export async function describeService(version: HiveVersion): Promise<Service> {
  return JSON.parse(await runJava(version, 'DescribeService.java'));
}

export const methodsOf = (service: Service) =>
  Object.keys(service).flatMap((name) => /^(.*)_args$/.exec(name)?.[1] ?? []);
