{{- if not .Values.singleNamespace -}}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ include "gunwale.className" . | quote }}
  labels:
    {{- include "gunwale.labels" . | nindent 4 }}
  annotations:
    # `gunwale check` finds the policies on classes by this.
    gunwale.dev/install-namespace: {{ .Release.Namespace | quote }}
    # `gunwale check` reads the proxy's settings from this Lease.
    gunwale.dev/lease: {{ .Release.Namespace }}/{{ include "gunwale.name" . }}
    {{- if .Values.ingressClass.default }}
    ingressclass.kubernetes.io/is-default-class: "true"
    {{- end }}
    {{- with include "gunwale.hostRecord" . }}
    # `gunwale check` finds the record of hosts' owners by this.
    gunwale.dev/host-record: {{ $.Release.Namespace }}/{{ . }}
    {{- end }}
spec:
  controller: gunwale.dev/ingress
{{- end }}
