{{- $budget := .Values.podDisruptionBudget -}}
{{- $hasSeveral := or .Values.autoscaling.enabled (gt (int .Values.replicaCount) 1) -}}
{{- /* A drain leaves a DaemonSet's pods alone, and a budget cannot count them. */ -}}
{{- if and $hasSeveral $budget.enabled (not (include "gunwale.isDaemonSet" .)) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gunwale.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "gunwale.selector" . | nindent 6 }}
{{- end }}
