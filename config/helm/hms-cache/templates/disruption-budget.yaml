apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "hms-cache.name" . }}
  labels: {{- include "hms-cache.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "hms-cache.labels" . | nindent 6 }}
