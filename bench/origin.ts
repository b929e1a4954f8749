// A scripted metastore that has every partition it is asked for. Usage: PORT
import { Type } from '../src/wire/protocol.js';
import { containerHead, fieldHead, STOP } from '../src/wire/splice.js';
import { encode } from '../test/support/codec.js';
import * as hive from '../test/support/hive.js';
import { HIVE_DEFAULTS } from '../test/support/scripted-catalog.js';
import { result, ScriptedMetastore } from '../test/support/scripted-metastore.js';
import { COLUMNS, samplePartition } from './data.js';

const VARIANTS = 20_000;
const TABLE_MARK = 'table_0000';

/** Encoded once, for a table name of the right length. Each reply patches the name. */
const encoded = Array.from({ length: VARIANTS }, (_, serial) => {
  const value = String(serial).padStart(10, '0');
  const bytes = encode(
    samplePartition(
      `bench.${TABLE_MARK}`,
      value,
      serial,
      `s3a://company-warehouse/bench.db/${TABLE_MARK}/ds=${value}`,
    ),
  );
  return { bytes, marks: [bytes.indexOf(TABLE_MARK), bytes.lastIndexOf(TABLE_MARK)] };
});

function listOf(table: string, serials: number[]) {
  const parts = serials.map((serial) => {
    const { bytes, marks } = encoded[serial % VARIANTS];
    for (const at of marks) bytes.write(table, at);
    return bytes;
  });
  const body = Buffer.concat([
    fieldHead(Type.LIST, 0),
    containerHead([Type.STRUCT], parts.length),
    ...parts,
    STOP,
  ]);
  return { type: 2, body };
}

const listings = Object.fromEntries(
  [50, 200].map((megabytes) => {
    const length = Math.ceil((megabytes * 1e6) / encoded[0].bytes.length);
    return [
      megabytes,
      listOf(
        TABLE_MARK,
        Array.from({ length }, (_, serial) => serial),
      ),
    ];
  }),
);
const origin = Object.assign(new ScriptedMetastore(), {
  port: Number(process.argv[2]),
  recording: false,
  listener: 'DbNotificationListener',
  eventId: 1,
  settings: HIVE_DEFAULTS,
});
origin.scripts.set('get_partitions_by_names', ({ args }) =>
  listOf(
    args[2],
    args[3].map((name: string) => Number(name.slice(3))),
  ),
);
// The limit, if there is one, is taken for megabytes.
origin.scripts.set('get_partitions', ({ args }) => listings[args[3]] ?? listings[200]);
origin.undecoded.add('add_partitions');
origin.scripts.set('add_partitions', ({ body }) =>
  result(body[8] === 0 ? { 3: { 1: 'no name' } } : { 0: 1 }),
);
origin.scripts.set('log_large_events', ({ args: { 1: count, 2: bytes } }) => {
  const message = JSON.stringify({
    partitions: [{ ds: '1' }],
    partitionListJson: 'x'.repeat(bytes),
  });
  for (let serial = 0; serial < count; serial++)
    origin.log('ADD_PARTITION', 'bench.logged', message);
  return result({});
});
origin.scripts.set('get_table_req', ({ args }) =>
  result({ 0: { 1: hive.table(`bench.${args[1][2]}`, { columns: COLUMNS, keys: ['ds'] }) } }),
);
await origin.start();
