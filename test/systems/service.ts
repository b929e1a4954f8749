import { delimiter, join } from 'node:path';
import { installIceberg } from './install.js';
import type { HiveVersion } from './install.js';
import { hiveClassPath, testJava } from './metastore.js';
import { QUICK_JVM, run } from './process.js';

/** A name, or a container's name followed by its element types. */
export type FieldType = string | FieldType[];
export interface Field {
  id: number;
  name: string;
  type: FieldType;
}

/** Structs by name, with `METHOD_args` and `METHOD_result` for each method. */
export type Service = Partial<Record<string, Field[]>>;

async function runSource(classPath: string, source: string, args: string[]) {
  const path = join(import.meta.dirname, 'hive', source);
  return run(await testJava(), [...QUICK_JVM, '-cp', classPath, path, ...args]);
}

export async function runJava(version: HiveVersion, source: string, ...args: string[]) {
  return runSource(await hiveClassPath(version), source, args);
}

/** Iceberg's library, on Hive 2.3's client. */
export async function icebergClassPath() {
  return [join(await installIceberg(), '*'), await hiveClassPath('2.3')].join(delimiter);
}

export async function runWithIceberg(source: string, ...args: string[]) {
  return runSource(await icebergClassPath(), source, args);
}

/** The Thrift service, as that release's own jars have it. */
export async function describeService(version: HiveVersion): Promise<Service> {
  return JSON.parse(await runJava(version, 'DescribeService.java'));
}

export const methodsOf = (service: Service) =>
  Object.keys(service).flatMap((name) => /^(.*)_args$/.exec(name)?.[1] ?? []);
