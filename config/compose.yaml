# A trial set-up: docker compose -f config/compose.yaml up --build
# Trino is on localhost:8080, the proxy's page on localhost:9085 and Prometheus on localhost:9090.
name: hms-cache

services:
  metastore:
    image: apache/hive:4.0.1
    environment:
      SERVICE_NAME: metastore
      SERVICE_OPTS: >-
        -Dhive.metastore.transactional.event.listeners=org.apache.hive.hcatalog.listener.DbNotificationListener
        -Dhive.metastore.event.db.notification.api.auth=false
    volumes:
      - warehouse:/opt/hive/data/warehouse

  hms-cache:
    build: ..
    environment:
      HMS_CACHE_HIVE_METASTORE_URI: thrift://metastore:9083
      # Calls through a published port do not come from loopback, so they need a token.
      HMS_CACHE_ADMIN_TOKEN: ${HMS_CACHE_ADMIN_TOKEN:-trial}
    ports: ['127.0.0.1:9085:9085']
    stop_grace_period: 30s
    depends_on: [metastore]

  trino:
    image: trinodb/trino:434
    configs:
      - { source: hive-catalog, target: /etc/trino/catalog/hive.properties }
    volumes:
      - warehouse:/opt/hive/data/warehouse
    ports: ['127.0.0.1:8080:8080']
    depends_on:
      hms-cache: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v2.42.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
    ports: ['127.0.0.1:9090:9090']

configs:
  hive-catalog:
    content: |
      connector.name=hive
      hive.metastore.uri=thrift://hms-cache:9084
      hive.metastore-cache-ttl=0s
      hive.metastore-stats-cache-ttl=0s
      hive.security=allow-all
      hive.non-managed-table-writes-enabled=true

volumes:
  warehouse:
