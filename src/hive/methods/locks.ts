import type { LockNaming, LockRule } from '../rules.js';
import { row } from './fields.js';
import type { Row } from './fields.js';

function lockCall(action: LockRule['action'], method: string, names: LockNaming = {}): Row {
  return row(method, (fields) => {
    const paths = Object.entries<string>({ ...names }).map(
      ([key, path]) => [key, fields.inArguments(path)] as const,
    );
    return { kind: 'lock', action, ...Object.fromEntries(paths) };
  });
}

/** `lock` itself and `commit_txn` are among the writes. */
// prettier-ignore
export const LOCK_CALLS: readonly Row[] = [
  lockCall('check', 'check_lock'),
  lockCall('show', 'show_locks'),
  lockCall('renew', 'heartbeat', { lock: 'ids.lockId', transactions: 'ids.txnId' }),
  lockCall('renew', 'heartbeat_txn_range', { firstTransaction: 'txns.min', lastTransaction: 'txns.max' }),
  lockCall('release', 'unlock', { lock: 'rqst.lockId' }),
  lockCall('release', 'abort_txn', { transactions: 'rqst.txnId' }),
  lockCall('release', 'abort_txns', { transactions: 'rqst.txnIds[]' }),
];
