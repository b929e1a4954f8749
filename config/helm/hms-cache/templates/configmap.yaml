apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hms-cache.name" . }}
  labels: {{- include "hms-cache.labels" . | nindent 4 }}
data:
  hms-cache.properties: |
    {{- include "hms-cache.properties" . | trim | nindent 4 }}
  {{- with include "hms-cache.kerberos" . | fromJson }}
  krb5.conf: {{ required "Set kerberos.krb5Conf to the text of krb5.conf" .krb5Conf | toJson }}
  {{- end }}
