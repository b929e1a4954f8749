import { scenario, scriptedMetastore } from './scenario.js';

/** A scenario whose proxy follows the scripted metastore's event log, which is exact by default. */
export async function following(
  freshness = 'events',
  { listener = 'DbNotificationListener', eventId = 10, version = '4.2.0', settings = {} } = {},
  metastoreSettings = {},
) {
  const hms = Object.assign(await scriptedMetastore(), { listener, eventId, version });
  hms.settings = metastoreSettings;
  const run = await scenario({ 'cache.freshness': freshness, ...settings }, { hms });
  const log = run.parts.eventLog!;
  /** Steps the clock to the next poll and waits for its end. */
  const poll = async () => {
    const start = log.start.bind(log);
    let polled: Promise<void> | undefined;
    log.start = (pause) => (polled = start(pause));
    while (!polled) run.clock.advance(100);
    await polled;
    Reflect.deleteProperty(log, 'start');
  };
  return {
    ...run,
    log,
    poll,
    mode: async () => (await run.admin.get('/v1/status')).freshness.in_force,
  };
}
