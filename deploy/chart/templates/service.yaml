{{- $service := .Values.service -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "gunwale.metadata" . | nindent 2 }}
  {{- with $service.annotations }}
  annotations:
    {{- include "gunwale.strings" . | trim | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if include "gunwale.headless" . }}
  clusterIP: None
  {{- end }}
  {{- range $field := list "externalIPs" "externalTrafficPolicy" "loadBalancerClass" "loadBalancerSourceRanges" }}
  {{- with get $service $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "gunwale.selector" . | nindent 4 }}
  ports:
    {{- range $port := list "http" "https" }}
    - name: {{ $port }}
      port: {{ get $service.ports $port }}
      targetPort: {{ $port }}
      {{- with get $service.nodePorts $port }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
