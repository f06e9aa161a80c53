{{- if not .Values.singleNamespace -}}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ include "gunwale.className" . | quote }}
  labels:
    {{- include "gunwale.labels" . | nindent 4 }}
  {{- $record := include "gunwale.hostRecord" . }}
  {{- if or .Values.ingressClass.default $record }}
  annotations:
    {{- if .Values.ingressClass.default }}
    ingressclass.kubernetes.io/is-default-class: "true"
    {{- end }}
    {{- with $record }}
    # `gunwale check` finds the record of hosts' owners by this.
    gunwale.dev/host-record: {{ $.Release.Namespace }}/{{ . }}
    {{- end }}
  {{- end }}
spec:
  controller: gunwale.dev/ingress
{{- end }}
