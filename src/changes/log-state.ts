export const LOG_STATES = ['usable', 'empty', 'off', 'refused', 'unreachable'] as const;
export type LogState = (typeof LOG_STATES)[number];

/** What the state means, with the metastore settings that would mend it. */
export function explainLogState(state: LogState, user: string | undefined): string {
  switch (state) {
    case 'usable':
      return "The metastore's event log is usable";
    case 'empty':
      return "The metastore's event log is on but still empty; it is used from its first event";
    case 'off':
      return (
        "The metastore's event log is off. To turn it on, put hive-hcatalog-server-extensions on " +
        "the metastore's class path and set hive.metastore.transactional.event.listeners=" +
        'org.apache.hive.hcatalog.listener.DbNotificationListener'
      );
    case 'refused':
      return (
        'The metastore refuses to show its event log. ' +
        (user === undefined ? 'Set hive.metastore.username here. ' : '') +
        `On the metastore, set hadoop.proxyuser.${user ?? 'USER'}.hosts to this host and ` +
        `hadoop.proxyuser.${user ?? 'USER'}.groups=* in core-site.xml, or set ` +
        'hive.metastore.event.db.notification.api.auth=false'
      );
    case 'unreachable':
      return "The metastore's event log cannot be reached";
  }
}
