{{- if and .Values.gatewayAPI.enabled .Values.gatewayAPI.createClass }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ include "gunwale.gatewayClassName" . | quote }}
  labels:
    {{- include "gunwale.labels" . | nindent 4 }}
spec:
  controllerName: gunwale.dev/gateway
{{- end }}
