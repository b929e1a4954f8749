import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import { sqlContent } from '../admin/sql-content.js';
import { WorkloadObserver } from '../advice/workload-observer.js';
import { Workload } from '../advice/workload.js';
import { Cache } from '../cache/cache.js';
import { EventLog } from '../changes/event-log.js';
import { Invalidator } from '../changes/invalidator.js';
import { Replicas } from '../changes/replicas.js';
import { ValkeyStream } from '../changes/valkey-stream.js';
import type { SharedStream } from '../changes/valkey-stream.js';
import { maxBytesInFlight } from '../config/settings.js';
import type { Settings } from '../config/settings.js';
import { listenerTls, metastoreTls } from '../config/tls-files.js';
import type { Kerberos } from '../identity/kerberos/types.js';
import { CallCounts } from '../metrics/call-counts.js';
import { CallTimes } from '../metrics/call-times.js';
import { LastEvents } from '../read/last-events.js';
import { ReadPath } from '../read/read-path.js';
import { ReadPolicy } from '../read/read-policy.js';
import { RealSchema } from '../read/sql/real-schema.js';
import { SqlSchema } from '../read/sql/sql-schema.js';
import { formatAddress } from '../runtime/address.js';
import { Budget } from '../runtime/budget.js';
import type { Clock } from '../runtime/clock.js';
import { ThrottledLog } from '../runtime/throttled-log.js';
import { createConnector } from '../transport/connector.js';
import type { Connector } from '../transport/connector.js';
import { Listener } from '../transport/listener.js';
import { Liveness } from '../upstream/liveness.js';
import { RestartWait } from '../upstream/restart-wait.js';
import { ServerTraits, SHARING_MEANS } from '../upstream/server-traits.js';
import { Upstream } from '../upstream/upstream.js';
import type { Reply } from '../wire/protocol.js';
import { Guard } from '../write/guard/guard.js';
import { Ledger } from '../write/guard/ledger.js';
import { Peers } from '../write/guard/peers.js';
import { Leases } from '../write/leases.js';
import { Locks } from '../write/locks.js';
import { WritePath } from '../write/write-path.js';
import { AuditLog } from './audit-log.js';
import { Dispatcher } from './dispatcher.js';
import { createSecurity, ownIdentity } from './security.js';

/** What the proxy takes from outside. Tests put their own in place of each. */
export interface Dependencies {
  readonly clock: Clock;
  readonly log: Logger;
  readonly logOutput?: { readonly dropped: number };
  readonly connector?: Connector;
  readonly stream?: SharedStream;
  /** Needed if the settings ask for Kerberos. */
  readonly kerberos?: Kerberos;
}

export interface Parts {
  readonly clock: Clock;
  readonly log: Logger;
  readonly logOutput: { readonly dropped: number } | undefined;
  readonly settings: Settings;
  readonly budget: Budget;
  readonly policy: ReadPolicy;
  readonly cache: Cache<Reply>;
  readonly invalidator: Invalidator;
  readonly upstream: Upstream;
  readonly serverTraits: ServerTraits;
  readonly restartWait: RestartWait;
  readonly eventLog: EventLog | undefined;
  readonly replicas: Replicas | undefined;
  readonly leases: Leases;
  readonly ledger: Ledger;
  readonly peers: Peers | undefined;
  readonly guard: Guard;
  readonly workload: Workload;
  readonly reads: ReadPath;
  readonly writes: WritePath;
  readonly dispatcher: Dispatcher;
  readonly callTimes: CallTimes;
  readonly callCounts: CallCounts;
  readonly lastEvents: LastEvents;
  readonly liveness: Liveness;
  readonly realSchema: RealSchema | undefined;
  readonly audit: AuditLog | undefined;
  readonly listener: Listener;
}

export function createUpstream(
  settings: Settings,
  { clock, log, connector, kerberos }: Dependencies,
  budget = new Budget(maxBytesInFlight(settings), clock),
): Upstream {
  const connectTimeout = settings['hive.metastore.thrift.client.connect-timeout'];
  const service = settings['hive.metastore.service.principal'];
  const options = {
    clock,
    budget,
    login: kerberos && service ? { kerberos, service } : undefined,
    addresses: settings['hive.metastore.uri'],
    connector:
      connector ?? createConnector({ clock, timeout: connectTimeout, tls: metastoreTls(settings) }),
    framed: settings['metastore.framed'],
    connectTimeout,
    readTimeout: settings['hive.metastore.thrift.client.read-timeout'],
    maxReplyBytes: settings['metastore.max-reply-size'],
    maxConnections: settings['metastore.max-connections'],
    maxQueued: settings['metastore.max-queued-calls'],
    queueTimeout: settings['metastore.queue-timeout'],
    idleTimeout: settings['metastore.idle-timeout'],
    translateRemovedMethods: settings['metastore.translate-removed-methods'],
  };
  return new Upstream(options, log);
}

export function createStream(settings: Settings): SharedStream | undefined {
  const url = settings['cluster.valkey-url'];
  if (!url) return undefined;
  return new ValkeyStream({
    url,
    key: settings['cluster.stream'],
    timeout: settings['cluster.timeout'],
    sentinels: settings['cluster.sentinels'],
    sentinelPassword: settings['cluster.sentinel-password'],
    serverName: settings['cluster.tls.server-name'],
  });
}

function replicaName(settings: Settings): string {
  // With port 0 the system picks one, and nothing then tells this process from others on the host.
  const { host, port } = settings['thrift.listen'];
  const address = port === 0 ? randomUUID().slice(0, 8) : formatAddress({ host, port });
  return settings['cluster.replica-name'] ?? `${hostname()}/${address}`;
}

/** The one place where all parts are wired together. Nothing listens or connects yet. */
export function createParts(settings: Settings, dependencies: Dependencies): Parts {
  const { clock, log, logOutput } = dependencies;
  const tls = listenerTls(settings, 'thrift');
  const budget = new Budget(maxBytesInFlight(settings), clock);
  const upstream = createUpstream(settings, dependencies, budget);
  const restartWait = new RestartWait(upstream.servers, clock, settings['metastore.restart-wait']);
  const warnings = new ThrottledLog(log, clock);
  const policy = new ReadPolicy(settings);
  const identity = ownIdentity(settings);
  const serverTraits = new ServerTraits(upstream, identity, clock);
  serverTraits.onChange = () => {
    const before = policy.sharing;
    policy.adopt(serverTraits.current);
    if (policy.sharing !== before) log.info(SHARING_MEANS[policy.sharing]);
  };
  const { defaultCatalog, strict } = policy;
  const freshness = settings['cache.freshness'];
  const maxMemory = settings['cache.max-memory'];
  const quarantineMs = settings['cache.write-quarantine'];

  const ledger = new Ledger(clock);
  const cache = new Cache<Reply>({
    clock,
    suspects: ledger,
    maxBytes: maxMemory,
    maxEntries: settings['hive.metastore-cache-maximum-size'] ?? Infinity,
    maxRefreshes: settings['hive.metastore-refresh-max-threads'],
  });
  const workload = new Workload(clock, settings['advice.window']);
  const lastEvents = new LastEvents(clock);
  const invalidator = new Invalidator(cache, (change, source) => {
    lastEvents.noteChange(change, source);
    if (source !== 'flush' && source !== 'reset') workload.noteChange(change);
  });
  const eventLog =
    freshness === 'ttl'
      ? undefined
      : new EventLog({
          ...{ clock, log, upstream, invalidator, defaultCatalog, strict, identity },
          pollInterval: settings['events.poll-interval'],
          exact: settings['events.exact'],
          beginCheck: () => {
            const epoch = cache.beginCheck();
            return (changed) => {
              cache.endCheck(epoch);
              ledger.noteCheck(epoch, changed);
            };
          },
        });
  const stream = dependencies.stream ?? createStream(settings);
  const replicas =
    stream &&
    new Replicas({
      ...{ stream, invalidator, clock, log, quarantineMs },
      name: replicaName(settings),
      graceMs: settings['cluster.grace'],
    });
  const peers = replicas && new Peers({ clock, replicas, cache, ledger, warnings });
  const leases = new Leases(invalidator, replicas, clock);

  const observer = settings['advice.enabled'] ? new WorkloadObserver(workload, log) : undefined;
  const reads = new ReadPath({
    ...{ clock, cache, budget, policy, lastEvents },
    ...{ upstream, serverTraits, eventLog, replicas, observer },
  });
  const guard = new Guard(cache, ledger, {
    clock,
    defaultCatalog,
    peers,
    eventLog,
    carryOver: settings['guard.carry-over'],
  });
  const locks = new Locks(leases, {
    clock,
    defaultCatalog,
    timeout: settings['cache.lock-timeout'],
  });
  const writes = new WritePath({
    ...{ defaultCatalog, quarantineMs, leases, locks, guard },
    ...{ eventLog, replicas, observer, log, warnings },
  });
  const [callTimes, callCounts] = [new CallTimes(), new CallCounts()];
  const connectTimeout = settings['hive.metastore.thrift.client.connect-timeout'];
  const liveness = new Liveness(upstream.servers, identity, clock, connectTimeout);
  const database = settings['sql.schema'] ?? '';
  const schema = { catalog: defaultCatalog, database };
  const realSchema = database ? new RealSchema(schema, upstream, log) : undefined;
  const content = sqlContent(database, replicaName(settings), () => parts);
  const sql = realSchema && new SqlSchema(schema, realSchema, content, clock);
  const security = createSecurity(settings, upstream, dependencies);
  const auditTarget = settings['audit.log'];
  const audit = auditTarget
    ? new AuditLog(auditTarget, { log, warnings, defaultCatalog })
    : undefined;
  const dispatcher = new Dispatcher({
    ...{
      clock,
      log,
      upstream,
      restartWait,
      reads,
      writes,
      ledger,
      callTimes,
      callCounts,
      audit,
      sql,
    },
    tokenCalls: security?.tokenCalls,
  });
  const listener = new Listener({
    clock,
    budget,
    limits: {
      maxRequestBytes: settings['thrift.max-request-size'],
      maxPipelinedCalls: settings['thrift.max-pipelined-calls'],
      stallTimeout: settings['thrift.stall-timeout'],
    },
    maxConnections: settings['thrift.max-connections'],
    tls,
    authenticator: security?.authenticator,
    openHandler: (client, user) => dispatcher.openHandler(client, user),
    warnings,
  });

  const parts: Parts = {
    ...{ callCounts, lastEvents, liveness, realSchema },
    ...{ clock, log, logOutput, settings, budget, policy, cache, workload, callTimes },
    ...{ upstream, restartWait, invalidator, eventLog, replicas, leases, ledger, peers, guard },
    ...{ serverTraits, reads, writes, dispatcher, listener, audit },
  };
  return parts;
}
