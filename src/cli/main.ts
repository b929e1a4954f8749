#!/usr/bin/env node
import { Command } from 'commander';
import { UsageError } from '../runtime/errors.js';
import { VERSION } from '../runtime/version.js';
import { withClientOptions } from './admin-client.js';
import { advise } from './advise.js';
import { flush } from './flush.js';
import { leases } from './leases.js';
import { collect, withSettingOptions } from './options.js';
import type { SettingOptions } from './options.js';
import { stats } from './stats.js';

const program = new Command('hms-cache')
  .description('A caching proxy for the Hive Metastore')
  .version(VERSION);

// `serve` and `check` load the whole server, which the other commands do not need.
withSettingOptions(program.command('serve'), { all: true })
  .description('run the proxy')
  .action(async (options: SettingOptions) => (await import('./serve.js')).serve(options));

withSettingOptions(program.command('check'), { all: true })
  .description('validate the settings, and try Kerberos, the metastore and its event log')
  .option('--user <name>', 'with Kerberos, a user whom the proxy must be able to act as')
  .action(async (options: SettingOptions & { user?: string }) => {
    // A call to a KDC that hangs would keep the process alive.
    process.exit((await (await import('./check.js')).check(options)) ? 0 : 1);
  });

withClientOptions(
  program
    .command('flush')
    .description('drop cached entries of a running proxy')
    .argument('[scope]', 'SCHEMA or SCHEMA.TABLE; a name with a dot goes in double quotes')
    .option(
      '--partition <column=value>',
      'only partitions with this value; may be repeated',
      collect,
    )
    .option('--catalog <name>', "the Hive catalog, if not the default one (not Trino's catalog)")
    .option('--all', 'flush everything'),
).action(flush);

withClientOptions(
  program
    .command('stats')
    .description(
      "show the calls saved, Trino's JMX cachinghivemetastore table, and why reads were not cached",
    )
    .option('--json', "print JSON with the JMX table's column names")
    .option('--watch', 'show them again every two seconds'),
).action(stats);

withClientOptions(
  program
    .command('advise')
    .description("size Trino's other caches, and find slow table layouts")
    .option('--json', 'print JSON')
    .option('--workers <n>', 'the number of Trino workers (default 1)')
    .option(
      '--trino-catalog <name>',
      'the catalog in suggested SQL for Hive tables (default hive)',
    ),
).action(advise);

withClientOptions(
  program
    .command('leases')
    .description('list what writes, quarantines and locks keep out of the cache')
    .option('--end <id>', 'end that lease on every replica')
    .option('--json', 'print JSON'),
).action(leases);

// A closed pipe, as in `hms-cache stats --watch | head`, ends a command quietly. `serve` goes on.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  if (program.args[0] !== 'serve') process.exit(0);
});

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof UsageError)) throw error;
  console.error(`hms-cache: ${error.message}`);
  process.exitCode = 1;
}
