/* The report as JSON. The route's schema says what each field means. */

export const CAUSES = [
  'file_per_writer',
  'files_per_partition',
  'tiny_partitions',
  'skewed_partitions',
  'many_partitions_per_write',
  'iceberg_small_files',
] as const;

export interface Finding {
  readonly cause: (typeof CAUSES)[number];
  readonly explanation: string;
  readonly remedy: string;
  readonly sql: readonly string[];
  readonly writer_settings: readonly string[];
}

export interface Layout {
  readonly catalog_name: string;
  readonly schema_name: string;
  readonly table_name: string;
  readonly format: string;
  readonly reads: number;
  readonly files: number;
  readonly bytes: number;
  readonly score: number;
  readonly mean_file_bytes: number | null;
  readonly partitions: number | null;
  readonly files_per_partition: number | null;
  readonly skew: number | null;
  readonly findings: readonly Finding[];
}

export interface Advice {
  readonly trino_release: string;
  readonly window_seconds: number;
  readonly coverage: {
    readonly enabled: boolean;
    readonly tables: number;
    readonly objects: number;
    readonly objects_without_sizes: number;
    readonly share_without_sizes: number;
    readonly sampled: boolean;
    readonly incomplete: boolean;
  };
  readonly storage_cache: {
    readonly workers: number;
    readonly working_set_bytes: number;
    readonly bytes_per_worker: number;
    readonly disk_bytes_per_worker: number;
  };
  readonly file_status_cache: {
    readonly tables: readonly string[];
    readonly files: number;
    readonly properties: readonly string[];
  };
  readonly filesystem_objects: {
    readonly users: number;
    readonly schemes: readonly string[];
    readonly needed: number;
    readonly default_limit: number;
    readonly properties: readonly string[];
  };
  readonly layout: readonly Layout[];
}
