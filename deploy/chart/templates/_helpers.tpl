{{- define "gunwale.name" -}}
{{- $name := ternary .Release.Name (printf "%s-gunwale" .Release.Name) (contains "gunwale" .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* For rights outside our namespace, where a release of the same name may have its own. */}}
{{- define "gunwale.qualifiedName" -}}
{{ .Release.Namespace }}:{{ include "gunwale.name" . }}
{{- end -}}

{{- define "gunwale.className" -}}
{{ .Values.ingressClass.name | default (include "gunwale.name" .) }}
{{- end -}}

{{- define "gunwale.gatewayClassName" -}}
{{ .Values.gatewayAPI.className | default (include "gunwale.name" .) }}
{{- end -}}

{{- define "gunwale.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ .Values.image.repository }}:{{ ternary $tag (toJson $tag) (kindIs "string" $tag) }}
{{- end -}}

{{- define "gunwale.selector" -}}
app.kubernetes.io/name: gunwale
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "gunwale.labels" -}}
{{ include "gunwale.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "gunwale.metadata" -}}
name: {{ include "gunwale.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "gunwale.labels" . | nindent 2 }}
{{- end -}}

{{/* Not empty unless turned off: `helm upgrade --reuse-values` may leave the value out. */}}
{{- define "gunwale.servesTrafficRoutes" -}}
{{- if ne (toJson (.Values.trafficRoutes).enabled) "false" }}true{{ end -}}
{{- end -}}

{{/* Not empty if there is a listener for internal names. */}}
{{- define "gunwale.hasInternal" -}}
{{- if or (.Values.internal).enabled (.Values.knative).enabled }}true{{ end -}}
{{- end -}}

{{- define "gunwale.internalName" -}}
{{ include "gunwale.name" . | trunc 54 | trimSuffix "-" }}-internal
{{- end -}}

{{/* Not empty if the Service has no address of its own, which tells Gunwale to publish nodes'. */}}
{{- define "gunwale.headless" -}}
{{- if and .Values.hostNetwork (eq .Values.service.type "ClusterIP") (not .Values.service.externalIPs) }}true{{ end -}}
{{- end -}}

{{/* Not empty if Ingress status gets the addresses of the replicas' nodes. */}}
{{- define "gunwale.publishesNodes" -}}
{{- if not (or .Values.publishAddresses .Values.service.externalIPs) -}}
{{- if or (eq .Values.service.type "NodePort") (include "gunwale.headless" .) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* Binds a role to our service account. Takes root, name and, unless cluster-wide, namespace. */}}
{{- define "gunwale.binding" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "gunwale.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "gunwale.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{/* What serving a namespace takes. */}}
{{- define "gunwale.servingRules" -}}
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses/status]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- if include "gunwale.servesTrafficRoutes" . }}
- apiGroups: [gunwale.dev]
  resources: [trafficroutes]
  verbs: [list, watch]
- apiGroups: [gunwale.dev]
  resources: [trafficroutes/status]
  verbs: [patch]
{{- if include "gunwale.hasInternal" . }}
# For placeholders. RBAC cannot limit this to the Services that TrafficRoutes own.
- apiGroups: [""]
  resources: [services]
  verbs: [create, patch]
{{- end }}
{{- end }}
{{- if (.Values.gatewayAPI).enabled }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes, referencegrants, backendtlspolicies]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways/status, listenersets/status, httproutes/status, grpcroutes/status, tlsroutes/status, tcproutes/status, udproutes/status, backendtlspolicies/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
# For each Gateway's alias. RBAC cannot limit this to the Services that Gateways own.
- apiGroups: [""]
  resources: [services]
  verbs: [create, patch, delete]
{{- end }}
{{- if (.Values.knative).enabled }}
- apiGroups: [networking.internal.knative.dev]
  resources: [ingresses]
  verbs: [list, watch]
- apiGroups: [networking.internal.knative.dev]
  resources: [ingresses/status]
  verbs: [patch]
{{- end }}
{{- end -}}

{{/* Labels and annotations must be strings, but `--set` and YAML make numbers and booleans. */}}
{{- define "gunwale.strings" -}}
{{- range $key, $value := . }}
{{ $key }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
{{- end }}
{{- end -}}

{{- define "gunwale.webhookName" -}}
{{ include "gunwale.name" . | trunc 55 | trimSuffix "-" }}-webhook
{{- end -}}

{{- define "gunwale.webhookSecret" -}}
{{ .Values.webhook.secretName | default (printf "%s-serving-cert" (include "gunwale.webhookName" .)) }}
{{- end -}}

{{/* Another name than the proxy's, whose Service must not select these pods. */}}
{{- define "gunwale.webhookSelector" -}}
app.kubernetes.io/name: gunwale-webhook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "gunwale.webhookLabels" -}}
{{ include "gunwale.webhookSelector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "gunwale.webhookMetadata" -}}
name: {{ include "gunwale.webhookName" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "gunwale.webhookLabels" . | nindent 2 }}
{{- end -}}
