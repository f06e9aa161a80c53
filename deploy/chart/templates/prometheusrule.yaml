{{- if .Values.monitoring.prometheusRule.enabled -}}
{{- if not .Values.monitoring.serviceMonitor.enabled -}}
{{- fail "the alerts select the ServiceMonitor's job: set monitoring.serviceMonitor.enabled" -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "gunwale.metadataWith" (dict "root" . "labels" .Values.monitoring.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job="gunwale"` (printf "job=%q" (include "gunwale.job" .)) | trim | nindent 2 }}
{{- end }}
