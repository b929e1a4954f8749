import * as hive from '../test/support/hive.js';

export const COLUMNS = Array.from({ length: 30 }, (_, index) => `col_${index}`);

/** About 1.3 kB on the wire. As in real partitions, the times, sizes and query id all vary. */
export function samplePartition(table: string, value: string, serial: number, location?: string) {
  const noise = Math.imul(serial + 1, 0x9e3779b1) >>> 0;
  const parameters = {
    numFiles: String(1 + (noise % 40)),
    numRows: String(noise % 9_000_000),
    rawDataSize: String(noise),
    totalSize: String(noise >>> 3),
    transient_lastDdlTime: String(1_700_000_000 + serial * 61),
    presto_query_id: `20260131_${String(noise).slice(0, 6)}_${String(serial % 100_000).padStart(5, '0')}_k7x2p`,
  };
  return {
    ...hive.partition(table, [value], { columns: COLUMNS, parameters, location }),
    4: 1_700_000_000 + serial * 61,
    5: 0,
  };
}
