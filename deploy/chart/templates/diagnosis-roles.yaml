{{- /* `gunwale check`, `explain` and `diff` find the proxy's settings through these objects. */ -}}
{{- if and .Values.settingsReaders (not .Values.singleNamespace) -}}
{{- $name := printf "%s:settings" (include "gunwale.qualifiedName" .) -}}
{{- range $kind := list "ClusterRole" "Role" }}
{{- range $object := list $kind (printf "%sBinding" $kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ quote $.Release.Namespace }}
  {{- end }}
  labels:
    {{- include "gunwale.labels" $ | nindent 4 }}
{{- if eq $object "ClusterRole" }}
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list]
  {{- if $.Values.gatewayAPI.enabled }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [list]
  {{- end }}
{{- else if eq $object "Role" }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "gunwale.name" $ }}]
    verbs: [get]
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  {{- range $.Values.settingsReaders }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
