import { ownIdentity } from '../app/security.js';
import { LogReader } from '../changes/log-reader.js';
import { exactnessRemedy, explainExactness, explainLogState } from '../changes/log-state.js';
import type { Exactness, LogState } from '../changes/log-state.js';
import { ServerSurvey } from '../changes/server-survey.js';
import { ownUser } from '../config/kerberos-settings.js';
import type { Settings } from '../config/settings.js';
import { systemClock } from '../runtime/clock.js';
import { UpstreamError } from '../upstream/errors.js';
import { ServerTraits, SHARING_MEANS } from '../upstream/server-traits.js';
import type { Sharing } from '../upstream/server-traits.js';
import type { Upstream } from '../upstream/upstream.js';
import type { Finding } from './finding.js';

/* Which freshness, Iceberg and sharing modes will be in force, and what would improve them. */

const MORE_SHARING: Record<Sharing, string> = {
  all: '',
  permits: '. They would share all without hive.metastore.pre.event.listeners',
  none: '. They could with hive.metastore.server.filter.enabled=false, if nothing relies on it',
};

export async function checkModes(upstream: Upstream, settings: Settings): Promise<Finding[]> {
  const state = await logStateOf(upstream, settings);
  const isOn = state === 'usable' || state === 'empty';
  const exactness = isOn ? await exactnessOf(upstream, settings) : 'not_usable';
  const isFollowed = settings['cache.freshness'] !== 'ttl';
  const findings: Finding[] = [logFinding(state, settings)];
  if (isOn && isFollowed) findings.push(exactnessFinding(exactness, settings));
  const byLog = [
    freshnessFinding(isOn, exactness, settings),
    icebergFinding(isFollowed && exactness === 'exact', settings),
  ];
  const wait = state === 'empty' && isFollowed ? " (from the log's first event on)" : '';
  findings.push(
    ...byLog.map(([level, text]): Finding => [level, text + wait]),
    await sharingFinding(upstream, settings),
  );
  if (settings['hive.metastore-cache-ttl'] > 0) return findings;
  return [findings[0], ['warning', 'No mode is in force, because hive.metastore-cache-ttl is 0s']];
}

async function logStateOf(upstream: Upstream, settings: Settings): Promise<LogState> {
  const reader = new LogReader(upstream, ownIdentity(settings));
  try {
    const id = await reader.currentId();
    return !(await reader.hasListener()) ? 'off' : id > 0 ? 'usable' : 'empty';
  } catch (error) {
    return error instanceof UpstreamError ? 'unreachable' : 'refused';
  } finally {
    reader.close();
  }
}

async function exactnessOf(upstream: Upstream, settings: Settings): Promise<Exactness> {
  const setting = settings['events.exact'];
  if (setting !== 'auto') return setting === 'true' ? 'exact' : 'setting';
  const survey = new ServerSurvey(upstream, ownIdentity(settings));
  await survey.update();
  return survey.exactness;
}

function logFinding(state: LogState, settings: Settings): Finding {
  const meaning = explainLogState(state, ownUser(settings));
  const freshness = settings['cache.freshness'];
  if (state === 'usable' || state === 'empty') return ['ok', meaning];
  if (freshness === 'ttl') return ['ok', `cache.freshness=ttl needs no event log. ${meaning}`];
  if (freshness === 'strict') return ['failed', `${meaning}. Until then, strict caches nothing`];
  return ['warning', `${meaning}. Until then, outside changes show only after the refresh or TTL`];
}

function exactnessFinding(exactness: Exactness, settings: Settings): Finding {
  if (settings['events.exact'] === 'true')
    return ['ok', 'The event log is taken to be exact, because events.exact is true'];
  const meaning = explainExactness(exactness);
  if (exactness === 'exact') return ['ok', meaning];
  const sentences = (consequence: string): string =>
    [meaning, consequence, exactnessRemedy(exactness)].filter(Boolean).join('. ');
  return settings['cache.freshness'] === 'strict'
    ? ['failed', sentences('So strict caches nothing')]
    : ['ok', sentences('Outside changes still show, but "not found" for a table is not cached')];
}

function freshnessFinding(isOn: boolean, exactness: Exactness, settings: Settings): Finding {
  const wanted = settings['cache.freshness'];
  const mode =
    wanted === 'strict' ? (exactness === 'exact' ? wanted : 'bypass') : isOn ? wanted : 'ttl';
  const meaning = {
    strict: 'an outside change shows at the next read',
    events: 'an outside change shows within a second',
    ttl: 'an outside change shows after the refresh or the TTL',
    bypass: 'every read goes to the metastore',
  }[mode];
  const instead = mode === wanted ? '' : `, not ${wanted}`;
  return [instead ? 'warning' : 'ok', `Freshness will be ${mode}${instead}: ${meaning}`];
}

function icebergFinding(isExact: boolean, settings: Settings): Finding {
  const mode = settings['cache.iceberg'];
  const notCached = 'Iceberg tables will not be cached';
  if (mode === 'off') return ['ok', `${notCached}, because cache.iceberg is off`];
  if (settings['cache.freshness'] === 'strict' && !isExact)
    return ['warning', `${notCached}, like all else`];
  if (mode === 'trusted')
    return ['ok', 'Iceberg tables will be cached as trusted: all their writers must use the proxy'];
  if (isExact) return ['ok', 'Iceberg tables will be cached, and each hit checked against the log'];
  const need = settings['cache.freshness'] === 'ttl' ? 'cache.freshness=events and ' : '';
  return [
    'warning',
    `${notCached}: that needs ${need}an exact event log, or cache.iceberg=trusted if all writers use the proxy`,
  ];
}

async function sharingFinding(upstream: Upstream, settings: Settings): Promise<Finding> {
  const setting = settings['cache.share-between-users'];
  if (setting === 'false')
    return ['ok', 'Users share no entries, because cache.share-between-users is false'];
  const traits = new ServerTraits(upstream, ownIdentity(settings), systemClock);
  await traits.update();
  traits.stop();
  const { sharing } = traits.current;
  if (setting === 'auto' || sharing === 'all')
    return ['ok', SHARING_MEANS[sharing] + MORE_SHARING[sharing]];
  return [
    'warning',
    'Users share all entries: cache.share-between-users is true, but the metastore may answer users differently',
  ];
}
