{{- $service := .Values.service -}}
{{- $hasIPv6 := or (has "IPv6" ($service.ipFamilies | default list)) (hasSuffix "DualStack" ($service.ipFamilyPolicy | default "")) -}}
{{- if and $hasIPv6 (not .Values.ipv6) -}}
{{- fail "service.ipFamilies or service.ipFamilyPolicy asks for IPv6, on which nothing listens: set ipv6=true" -}}
{{- end -}}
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
  {{- if or $service.ipFamilyPolicy .Values.ipv6 }}
  ipFamilyPolicy: {{ $service.ipFamilyPolicy | default "PreferDualStack" }}
  {{- end }}
  {{- range $field := list "ipFamilies" "externalIPs" "externalTrafficPolicy" "loadBalancerClass" "loadBalancerSourceRanges" }}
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
    {{- range include "gunwale.streams" . | fromJsonArray }}
    {{- if and (eq .protocol "TCP") (has (int .port) (list (int $service.ports.http) (int $service.ports.https))) }}
    {{- fail (printf "ingressNginx.tcp has port %s, which is also in service.ports" .port) }}
    {{- end }}
    - name: {{ .name }}
      port: {{ .port }}
      targetPort: {{ .name }}
      protocol: {{ .protocol }}
    {{- end }}
