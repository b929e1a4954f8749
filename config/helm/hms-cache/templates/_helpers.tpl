{{- define "hms-cache.name" -}}
{{- ternary .Release.Name (printf "%s-hms-cache" .Release.Name) (contains "hms-cache" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "hms-cache.labels" -}}
app.kubernetes.io/name: hms-cache
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hms-cache.properties" -}}
{{- $own := dict
  "hive.metastore.uri" (required "Set metastoreUri to thrift://HOST:PORT" .Values.metastoreUri)
  "cache.max-memory" (printf "%dMB" (int .Values.cacheMemoryMiB)) -}}
{{- range $key, $_ := $own }}
{{- if hasKey $.Values.settings $key }}{{ fail (printf "Set %s through metastoreUri or cacheMemoryMiB, not in settings" $key) }}{{ end }}
{{- end }}
{{- $presets := dict
  "shutdown.delay" "5s"
  "thrift.max-buffered-size" (printf "%dMB" (int (.Values.inFlightMemoryMiB | default 400))) -}}
{{ range $key, $value := mergeOverwrite $presets .Values.settings $own }}
{{ $key }}={{ kindIs "float64" $value | ternary (int64 $value) $value }}
{{- end }}
{{- end }}
