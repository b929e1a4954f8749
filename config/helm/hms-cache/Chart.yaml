apiVersion: v2
name: hms-cache
description: A caching proxy for the Hive Metastore
version: 0.1.0
appVersion: 0.1.0
