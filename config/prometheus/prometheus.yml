global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # /metrics needs no token. List every replica: each has a cache of its own.
  - job_name: hms-cache
    static_configs:
      - targets: ['hms-cache:9085']
