{{- if .Values.monitoring.dashboard.enabled -}}
{{- $labels := .Values.monitoring.dashboard.labels | default (dict "grafana_dashboard" "1") -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gunwale.metadataWith" (dict "root" . "suffix" "-dashboard" "labels" $labels) | nindent 2 }}
data:
  gunwale.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
