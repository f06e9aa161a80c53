{{- if not .Values.singleNamespace -}}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ include "gunwale.className" . | quote }}
  labels:
    {{- include "gunwale.labels" . | nindent 4 }}
  {{- if .Values.ingressClass.default }}
  annotations:
    ingressclass.kubernetes.io/is-default-class: "true"
  {{- end }}
spec:
  controller: gunwale.dev/ingress
{{- end }}
