{{- if .Values.monitoring.serviceMonitor.enabled -}}
{{- $monitor := .Values.monitoring.serviceMonitor -}}
{{- $component := dict "app.kubernetes.io/component" "metrics" -}}
# A Service of its own keeps the admin port off the load balancer.
apiVersion: v1
kind: Service
metadata:
  {{- include "gunwale.metadataWith" (dict "root" . "suffix" "-metrics" "labels" $component) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "gunwale.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: {{ .Values.containerPorts.admin }}, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "gunwale.metadataWith" (dict "root" . "labels" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gunwale.selector" . | nindent 6 }}
      {{- toYaml $component | nindent 6 }}
  endpoints:
    - port: admin
      path: /metrics
      {{- with $monitor.interval }}
      interval: {{ . }}
      {{- end }}
      # A route's namespace would otherwise be renamed exported_namespace.
      honorLabels: true
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ include "gunwale.job" . }}
{{- end }}
