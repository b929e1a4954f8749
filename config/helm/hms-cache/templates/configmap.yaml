apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hms-cache.name" . }}
  labels: {{- include "hms-cache.labels" . | nindent 4 }}
data:
  hms-cache.properties: |
    {{- include "hms-cache.properties" . | trim | nindent 4 }}
