const MATCHES_ALL = /^\*+$/;

function globPattern(glob: string): RegExp {
  const literals = glob.toLowerCase().split(/\*+/);
  const escaped = literals.map((text) => text.replace(/[^\w]/g, '\\$&'));
  return new RegExp(`^${escaped.join('.*')}$`, 's');
}

/**
 * The setting `cache.exclude`: patterns such as `staging.*`, `*.tmp_*` or `scratch`, in every catalog.
 */
export class Exclusions {
  readonly #patterns: { database: RegExp; table: RegExp | undefined }[];

  constructor(patterns: readonly string[]) {
    this.#patterns = patterns.map((pattern) => {
      const [database, table = '*'] = pattern.split('.');
      const everyTable = MATCHES_ALL.test(table);
      return {
        database: globPattern(database),
        table: everyTable ? undefined : globPattern(table),
      };
    });
  }

  /**
   * Whether the table is excluded. Without a table, it asks about the database's own entry and
   * listings.
   */
  covers(database: string, table: string | undefined): boolean {
    for (const pattern of this.#patterns) {
      if (!pattern.database.test(database)) continue;
      if (!pattern.table || (table !== undefined && pattern.table.test(table))) return true;
    }
    return false;
  }
}
