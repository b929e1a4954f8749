import type { Logger } from 'pino';
import { Workload } from '../advice/workload.js';
import { Cache } from '../cache/cache.js';
import { WriteChanges } from '../catalog/write-changes.js';
import { EventLog } from '../changes/event-log.js';
import { Invalidator } from '../changes/invalidator.js';
import { LogReader } from '../changes/log-reader.js';
import { OpenWrites } from '../changes/open-writes.js';
import { Replicas } from '../changes/replicas.js';
import { ValkeyStream } from '../changes/valkey-stream.js';
import type { SharedStream } from '../changes/valkey-stream.js';
import type { Settings } from '../config/settings.js';
import { listenerTls, metastoreTls } from '../config/tls-files.js';
import { UndoGuard } from '../guard/undo-guard.js';
import { CallTimes } from '../metrics/call-times.js';
import { ReadPolicy } from '../proxy/read-policy.js';
import { RequestHandler } from '../proxy/request-handler.js';
import { ThriftServer } from '../proxy/thrift-server.js';
import { WorkloadObserver } from '../proxy/workload-observer.js';
import type { Clock } from '../runtime/clock.js';
import { ThrottledLog } from '../runtime/throttled-log.js';
import { Upstream } from '../upstream/upstream.js';
import type { Reply } from '../wire/protocol.js';

export interface Surroundings {
  readonly clock: Clock;
  readonly log: Logger;
  /** In place of the Valkey stream. */
  readonly stream?: SharedStream;
}

export interface Parts {
  readonly clock: Clock;
  readonly log: Logger;
  readonly freshness: Settings['cache.freshness'];
  readonly maxMemory: number;
  readonly maxUpstreamConnections: number;
  readonly username: string | undefined;
  readonly policy: ReadPolicy;
  readonly cache: Cache<Reply>;
  readonly invalidator: Invalidator;
  readonly upstream: Upstream;
  readonly eventLog: EventLog | undefined;
  readonly replicas: Replicas | undefined;
  readonly openWrites: OpenWrites;
  readonly workload: Workload;
  readonly handler: RequestHandler;
  readonly callTimes: CallTimes;
  readonly server: ThriftServer;
}

export function createUpstream(settings: Settings, { clock, log }: Surroundings): Upstream {
  const options = {
    clock,
    addresses: settings['hive.metastore.uri'],
    tls: metastoreTls(settings),
    framed: settings['metastore.framed'],
    connectTimeout: settings['hive.metastore.thrift.client.connect-timeout'],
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
  return url
    ? new ValkeyStream(url, settings['cluster.stream'], settings['cluster.timeout'])
    : undefined;
}

/** The one place where all parts are wired together. Nothing listens or connects yet. */
export function createParts(settings: Settings, surroundings: Surroundings): Parts {
  const { clock, log } = surroundings;
  const tls = listenerTls(settings, 'thrift');
  const upstream = createUpstream(settings, surroundings);
  const warnings = new ThrottledLog(log, clock);
  const policy = new ReadPolicy(settings);
  const { defaultCatalog, strict } = policy;
  const freshness = settings['cache.freshness'];
  const username = settings['hive.metastore.username'];
  const maxMemory = settings['cache.max-memory'];
  const quarantine = settings['cache.write-quarantine'];

  const cache = new Cache<Reply>({
    clock,
    maxBytes: maxMemory,
    maxEntries: settings['hive.metastore-cache-maximum-size'] ?? Infinity,
    maxRefreshes: settings['hive.metastore-refresh-max-threads'],
  });
  const workload = new Workload(clock, settings['advice.window']);
  const invalidator = new Invalidator(cache, (change, source) => {
    if (source !== 'flush' && source !== 'reset') workload.noteChange(change);
  });
  const pollInterval = settings['events.poll-interval'];
  const logOptions = { clock, pollInterval, user: username, defaultCatalog, strict };
  const eventLog =
    freshness === 'ttl'
      ? undefined
      : new EventLog(new LogReader(upstream, username), invalidator, logOptions, log);
  const stream = surroundings.stream ?? createStream(settings);
  const replicas = stream && new Replicas(stream, invalidator, clock, quarantine, log);
  const openWrites = new OpenWrites(invalidator, replicas, clock, quarantine);

  const handler = new RequestHandler({
    clock,
    cache,
    policy,
    upstream,
    writeChanges: new WriteChanges(defaultCatalog),
    openWrites,
    guard: new UndoGuard(cache, clock, defaultCatalog),
    sources: [strict ? eventLog : undefined, replicas].filter((source) => source !== undefined),
    eventLog,
    observer: settings['advice.enabled'] ? new WorkloadObserver(workload, log) : undefined,
    log,
    warnings,
  });
  const callTimes = new CallTimes();
  const server = new ThriftServer({
    clock,
    limits: {
      maxRequestBytes: settings['thrift.max-request-size'],
      maxBufferedBytes: settings['thrift.max-buffered-size'],
      maxPipelinedCalls: settings['thrift.max-pipelined-calls'],
      stallTimeout: settings['thrift.stall-timeout'],
    },
    maxConnections: settings['thrift.max-connections'],
    tls,
    handler,
    onAnswered: (outcome, ms) => callTimes.observe(outcome, ms),
    log,
    warnings,
  });

  const maxUpstreamConnections = settings['metastore.max-connections'];
  const facts = { freshness, maxMemory, maxUpstreamConnections, username };
  const changes = { invalidator, eventLog, replicas, openWrites };
  return {
    clock,
    log,
    ...facts,
    policy,
    cache,
    upstream,
    ...changes,
    workload,
    handler,
    callTimes,
    server,
  };
}
