{{- if and (.Values.gatewayAPI).enabled (ne (toJson .Values.gatewayAPI.createClass) "false") }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ include "gunwale.gatewayClassName" . | quote }}
  labels:
    {{- include "gunwale.labels" . | nindent 4 }}
spec:
  controllerName: gunwale.dev/gateway
{{- end }}
