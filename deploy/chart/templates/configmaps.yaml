{{- $name := include "gunwale.name" . -}}
{{- $all := dict -}}
{{- if .Values.ingressNginx.enabled -}}
{{- $nginx := .Values.ingressNginx -}}
{{- if not $nginx.configMap -}}
{{- $_ := set $all $name ($nginx.config | default dict) -}}
{{- else if $nginx.config -}}
{{- fail "set ingressNginx.config or ingressNginx.configMap, not both" -}}
{{- end -}}
{{- range $protocol := list "tcp" "udp" -}}
{{- with get $nginx $protocol -}}
{{- $_ := set $all (printf "%s-%s" $name $protocol) . -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- $authorities := .Values.authCA | default "" -}}
{{- if contains "PRIVATE KEY" $authorities -}}
{{- fail "authCA holds a private key: give only the CA certificates" -}}
{{- else if contains "-----BEGIN" $authorities -}}
{{- $_ := set $all (printf "%s-auth-ca" $name) (dict "ca.crt" $authorities) -}}
{{- end -}}
{{- range $name, $data := $all }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "gunwale.labels" $ | nindent 4 }}
{{- with $data }}
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
  {{- end }}
{{- end }}
{{- end }}
