// Usage: [calls] [planning] [memory] [--chart FILE]. With no part named, it runs them all.
import { writeFileSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { startMetastore } from '../test/systems/metastore.js';
import { BATCHES, benchCalls, KEPT, PER_CALL, prepare } from './calls.js';
import { Started, startPostgres } from './helpers.js';
import { benchMemory } from './memory.js';
import { benchPlanning } from './planning.js';
import { Report } from './report.js';

const PARTS = ['calls', 'planning', 'memory'];
const { values, positionals } = parseArgs({
  options: { chart: { type: 'string' } },
  allowPositionals: true,
});
const unknown = positionals.find((part) => !PARTS.includes(part));
if (unknown) throw new Error(`${unknown} is not one of ${PARTS.join(', ')}`);
const wanted = (part: string) => positionals.length === 0 || positionals.includes(part);

const report = new Report();
const [base, started] = [new Started(), new Started()];
try {
  if (wanted('calls') || wanted('planning')) {
    const postgres = await base.add(startPostgres());
    const hms = await base.add(
      startMetastore({ version: '2.3', database: postgres.url, optimize: true }),
    );
    await prepare(hms);
    if (wanted('calls')) await benchCalls(hms, report, started).finally(() => started.stop());
    if (wanted('planning')) await benchPlanning(hms, report, started).finally(() => started.stop());
    await base.stop();
  }
  if (wanted('memory')) await benchMemory(report, started);
} finally {
  await started.stop();
  await base.stop();
}

console.log(
  `\n${cpus().length} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB, Node ${process.versions.node}\n`,
);
console.log(report.toString());
if (values.chart) writeFileSync(values.chart, report.chart([PER_CALL, KEPT, BATCHES]));
