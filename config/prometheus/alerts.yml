groups:
  - name: hms-cache
    rules:
      - alert: HmsCacheDown
        expr: up{job="hms-cache"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The proxy cannot be scraped.

      - alert: HmsCacheMetastoreUnreachable
        expr: max without (metastore) (hms_cache_upstream_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No metastore answers. Hits go on; misses and writes fail.

      - alert: HmsCacheEventLag
        expr: hms_cache_event_lag_seconds > 30
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Outside changes are not being seen. Run hms-cache check.

      - alert: HmsCacheEventLogUnusable
        expr: sum without (state) (hms_cache_event_log_state{state=~"off|refused"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The event log is off or refused. Run hms-cache check, or set cache.freshness=ttl.

      - alert: HmsCacheRefusedWrites
        expr: increase(hms_cache_refused_writes_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A write would have undone an outside change. The log names it and its sender.

      - alert: HmsCachePoolWaits
        expr: rate(hms_cache_pool_wait_seconds_total[5m]) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Calls queue for connections. The metastore is slow, or metastore.max-connections is low.

      - alert: HmsCacheEvictions
        expr: >-
          sum without (cache) (rate(hms_cache_evictions_total[10m]))
          > 0.05 * sum without (cache) (rate(hms_cache_requests_total[10m]))
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The cache is too small for the workload. Raise cache.max-memory.

      - alert: HmsCacheValkeyLost
        expr: hms_cache_cluster_joined == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: A replica caches nothing, and the others do not see its writes.
