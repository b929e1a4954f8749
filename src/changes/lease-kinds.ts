/** A write under way, a write whose outcome is unknown, or a table's lock: see `write/leases.ts`. */
export const LEASE_KINDS = ['write', 'quarantine', 'lock'] as const;
export type LeaseKind = (typeof LEASE_KINDS)[number];
