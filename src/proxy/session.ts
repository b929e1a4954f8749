import type { Line } from '../upstream/upstream.js';

/** What the metastore would remember of one client connection. */
export interface Session {
  /** The client's address, for the log. */
  readonly peer: string;
  user: string | undefined;
  /** Set by `setMetaConf`, whose effect lives on one upstream connection. */
  line: Line | undefined;
}
