apiVersion: v1
kind: Service
metadata:
  name: {{ include "hms-cache.name" . }}
  labels: {{- include "hms-cache.labels" . | nindent 4 }}
spec:
  # A replica guards a write only against the copies that it served itself.
  sessionAffinity: ClientIP
  selector: {{- include "hms-cache.labels" . | nindent 4 }}
  ports:
    - { name: thrift, port: 9084, targetPort: thrift }
    - { name: admin, port: 9085, targetPort: admin }
