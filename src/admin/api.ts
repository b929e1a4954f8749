/* The shapes of the JSON routes that the page reads. Their schemas say what each field means. */

export interface Sample {
  readonly age_seconds: number;
  readonly hits: number;
  readonly misses: number;
  readonly calls_saved: number;
}

export interface Status {
  readonly version: string;
  readonly memory: Record<'cached_bytes' | 'limit_bytes' | 'resident_bytes' | 'entries', number>;
  readonly metastores: readonly { address: string; up: boolean; error: string | null }[];
  readonly freshness: {
    readonly configured: string;
    readonly in_force: string;
    readonly event_log: string | null;
    readonly explanation: string | null;
    readonly event_lag_seconds: number | null;
  };
  readonly cluster: { readonly joined: boolean; readonly error: string | null } | null;
  readonly refused_writes: number;
  readonly history: readonly Sample[];
}

export type NamedTable = Readonly<Record<'catalog_name' | 'schema_name' | 'table_name', string>>;

export interface MostRead {
  readonly window_seconds: number;
  readonly tables: readonly (NamedTable & { readonly reads: number })[];
}

export interface CachedPart {
  cache: string;
  entries: number;
  not_found: number;
  expired: number;
  newest_age_seconds: number;
  oldest_age_seconds: number;
  ttl_seconds: number;
}

export interface TableLookup extends NamedTable {
  readonly excluded: boolean;
  readonly partition_columns: readonly string[] | null;
  readonly cached: readonly CachedPart[];
}

export interface FlushAnswer {
  readonly flushed: number;
  readonly warning?: string;
}
