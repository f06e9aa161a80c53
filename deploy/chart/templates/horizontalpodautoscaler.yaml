{{- if .Values.autoscaling.enabled -}}
{{- $scaling := .Values.autoscaling -}}
{{- $min := int $scaling.minReplicas -}}
{{- $max := int $scaling.maxReplicas -}}
{{- if include "gunwale.isDaemonSet" . -}}
{{- fail "a DaemonSet cannot be scaled: unset kind or autoscaling.enabled" -}}
{{- else if gt $min $max -}}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
{{- else if not (or ((.Values.resources).requests).cpu ((.Values.resources).limits).cpu) -}}
{{- fail "autoscaling aims at a share of resources.requests.cpu: set that" -}}
{{- end -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "gunwale.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "gunwale.name" . }}
  minReplicas: {{ $min }}
  maxReplicas: {{ $max }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ int $scaling.targetCPUUtilizationPercentage }}
  {{- with $scaling.behavior }}
  behavior:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
