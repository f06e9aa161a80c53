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

{{- define "gunwale.isDaemonSet" -}}
{{- if eq .Values.kind "DaemonSet" }}true{{ end -}}
{{- end -}}

{{/* The namespaces to read, as a JSON list. An empty one means all. */}}
{{- define "gunwale.watched" -}}
{{- ternary (.Values.watchNamespaces | default list | uniq) (list .Release.Namespace) (not .Values.singleNamespace) | toJson -}}
{{- end -}}

{{/* Prometheus's job label. Releases in different namespaces may share a name. */}}
{{- define "gunwale.job" -}}
{{ .Release.Namespace }}/{{ include "gunwale.name" . }}
{{- end -}}

{{/* Not empty if there is a listener for internal names. */}}
{{- define "gunwale.hasInternal" -}}
{{- if or .Values.internal.enabled .Values.knative.enabled }}true{{ end -}}
{{- end -}}

{{- define "gunwale.internalName" -}}
{{ include "gunwale.name" . | trunc 54 | trimSuffix "-" }}-internal
{{- end -}}

{{/* Not empty if the Service has no address of its own, which tells Gunwale to publish nodes'. */}}
{{- define "gunwale.headless" -}}
{{- if and .Values.hostNetwork (eq .Values.service.type "ClusterIP") (not .Values.service.externalIPs) }}true{{ end -}}
{{- end -}}

{{/* Not empty unless Ingress status is left to ingress-nginx. */}}
{{- define "gunwale.writesStatus" -}}
{{- if or (not .Values.ingressNginx.enabled) .Values.ingressNginx.updateStatus }}true{{ end -}}
{{- end -}}

{{/* Not empty if Ingress status gets its addresses from the chart's own Service. */}}
{{- define "gunwale.publishesOwnService" -}}
{{- if not (or .Values.publishAddresses .Values.publishService) }}{{ include "gunwale.writesStatus" . }}{{ end -}}
{{- end -}}

{{/* Not empty if Ingress status gets the addresses of the replicas' nodes. */}}
{{- define "gunwale.publishesNodes" -}}
{{- if and (include "gunwale.publishesOwnService" .) (not .Values.service.externalIPs) -}}
{{- if or (eq .Values.service.type "NodePort") (include "gunwale.headless" .) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* NAMESPACE/NAME of the ConfigMap with ingress-nginx's settings. */}}
{{- define "gunwale.nginxConfigMap" -}}
{{ .Values.ingressNginx.configMap | default (printf "%s/%s" .Release.Namespace (include "gunwale.name" .)) }}
{{- end -}}

{{/* The TCP and UDP services' ports, as a JSON list. Named as ingress-nginx's Service expects. */}}
{{- define "gunwale.streams" -}}
{{- $all := list -}}
{{- if .Values.ingressNginx.enabled -}}
{{- range $protocol := list "tcp" "udp" -}}
{{- range $port, $_ := get $.Values.ingressNginx $protocol | default dict -}}
{{- $all = append $all (dict "name" (printf "%s-%s" $port $protocol) "port" $port "protocol" (upper $protocol)) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}

{{/* The name of the record of hosts' owners. Empty if hosts are shared, or only one namespace is served. */}}
{{- define "gunwale.hostRecord" -}}
{{- $ownership := .Values.hostOwnership | default (ternary "namespace" "shared" (not .Values.ingressNginx.enabled)) -}}
{{- if and (eq $ownership "namespace") (ne (len (include "gunwale.watched" . | fromJsonArray)) 1) -}}
{{ include "gunwale.name" . }}-hosts
{{- end -}}
{{- end -}}

{{/* The flags that decide which Ingresses are served, on which the proxy and the webhook must agree. */}}
{{- define "gunwale.servingArgs" -}}
{{- range include "gunwale.watched" . | fromJsonArray }}
- --watch-namespace={{ . }}
{{- end }}
{{- range $host, $namespaces := .Values.hostGrants }}
{{- range uniq $namespaces }}
- --grant-host={{ $host }}={{ . }}
{{- end }}
{{- end }}
{{- with .Values.hostOwnership }}
- --host-ownership={{ . }}
{{- end }}
{{- with include "gunwale.hostRecord" . }}
- --host-record={{ $.Release.Namespace }}/{{ . }}
{{- end }}
{{- if .Values.externalNames }}
- --external-names
{{- end }}
{{- if not .Values.trafficRoutes.enabled }}
- --traffic-routes=false
{{- else if .Values.trafficRoutes.domain }}
- --route-domain={{ .Values.trafficRoutes.domain }}
{{- end }}
{{- with .Values.clusterDomain }}
- --cluster-domain={{ . }}
{{- end }}
{{- if .Values.allowSnippets }}
- --allow-snippets
{{- end }}
{{- if .Values.ingressNginx.enabled }}
{{- $nginx := .Values.ingressNginx }}
- --compat=ingress-nginx
- --ingress-class={{ $nginx.className | default "nginx" }}
- --configmap={{ include "gunwale.nginxConfigMap" . }}
{{- with $nginx.controllerClass }}
- {{ printf "--controller-class=%s" . | quote }}
{{- end }}
{{- with $nginx.defaultBackendService }}
- --default-backend-service={{ . }}
{{- end }}
{{- if $nginx.enableSSLPassthrough }}
- --enable-ssl-passthrough
{{- end }}
{{- if $nginx.watchIngressWithoutClass }}
- --watch-ingress-without-class
{{- end }}
{{- end }}
{{- end -}}

{{/* A Role and its binding. Takes what gunwale.binding does, and rules as YAML. */}}
{{- define "gunwale.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .name }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "gunwale.labels" .root | nindent 4 }}
rules:
  {{- .rules | trim | nindent 2 }}
---
{{ include "gunwale.binding" . }}
{{- end -}}

{{/* Binds a role. Takes root, name, namespace unless cluster-wide, and account unless the proxy's. */}}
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
    name: {{ .account | default (include "gunwale.name" .root) }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{/* The RBAC rules for serving a namespace. */}}
{{- define "gunwale.servingRules" -}}
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list, watch]
{{- if include "gunwale.writesStatus" . }}
- apiGroups: [networking.k8s.io]
  resources: [ingresses/status]
  verbs: [get, patch]
{{- end }}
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
  verbs: [get, create, patch]
{{ include "gunwale.policyRules" . }}
{{- /* A namespace's admin may not hold these rights, and then could not grant them. */}}
{{- if not .Values.singleNamespace }}
{{ include "gunwale.foreignObjectRules" . }}
{{- end }}
{{- if .Values.trafficRoutes.enabled }}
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
{{- if or .Values.gatewayAPI.enabled .Values.ingressNginx.enabled }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
{{- end }}
{{- if .Values.gatewayAPI.enabled }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes, referencegrants, backendtlspolicies]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways/status, listenersets/status, httproutes/status, grpcroutes/status, tlsroutes/status, tcproutes/status, udproutes/status, backendtlspolicies/status]
  verbs: [patch]
{{ include "gunwale.foreignPolicyRules" . }}
# For each Gateway's alias. RBAC cannot limit this to the Services that Gateways own.
- apiGroups: [""]
  resources: [services]
  verbs: [create, patch, delete]
{{- end }}
{{- if .Values.knative.enabled }}
- apiGroups: [networking.internal.knative.dev]
  resources: [ingresses]
  verbs: [list, watch]
- apiGroups: [networking.internal.knative.dev]
  resources: [ingresses/status]
  verbs: [patch]
{{- end }}
{{- end -}}

{{- define "gunwale.policyRules" -}}
- apiGroups: [gunwale.dev]
  resources: [routepolicies]
  verbs: [list, watch]
- apiGroups: [gunwale.dev]
  resources: [routepolicies/status]
  verbs: [patch]
{{- end -}}

{{/* Not empty if the release's namespace is not watched. Its policies are read all the same. */}}
{{- define "gunwale.isOwnNamespaceUnwatched" -}}
{{- $watched := include "gunwale.watched" . | fromJsonArray -}}
{{- if and $watched (not (has .Release.Namespace $watched)) }}true{{ end -}}
{{- end -}}

{{/* The RBAC rules for the policies on classes, and for the Secrets and Services that they name. */}}
{{- define "gunwale.classPolicyRules" -}}
{{ include "gunwale.policyRules" . }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [get, create, patch]
{{- if or .Values.gatewayAPI.enabled .Values.ingressNginx.enabled }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
{{- end }}
{{- if .Values.gatewayAPI.enabled }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [backendtlspolicies]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [backendtlspolicies/status]
  verbs: [patch]
{{- end }}
{{- end -}}

{{/* The RBAC rules for reading ingress-nginx's settings, which can name other ConfigMaps in their namespace. */}}
{{- define "gunwale.nginxConfigRules" -}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
{{- end -}}

{{/* The RBAC rules for publishing the Service of this name, whatever its type. */}}
{{- define "gunwale.publishingRules" -}}
- apiGroups: [""]
  resources: [services]
  resourceNames: [{{ quote . }}]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
{{- end -}}

{{/* The RBAC rules for validating a namespace's Ingresses and policies. */}}
{{- define "gunwale.validatingRules" -}}
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list, watch]
- apiGroups: [gunwale.dev]
  resources: [routepolicies]
  verbs: [list, watch]
{{ include "gunwale.foreignObjectRules" . }}
{{- if .Values.trafficRoutes.enabled }}
- apiGroups: [gunwale.dev]
  resources: [trafficroutes]
  verbs: [list, watch]
{{- end }}
{{- end -}}

{{/* Labels and annotations must be strings, but `--set` and YAML make numbers and booleans. */}}
{{- define "gunwale.strings" -}}
{{- range $key, $value := . }}
{{ $key }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
{{- end }}
{{- end -}}

{{/* Metadata with further labels, which win. Takes root, labels, and suffix if the name has one. */}}
{{- define "gunwale.metadataWith" -}}
{{- $suffix := .suffix | default "" -}}
{{- $labels := merge dict (.labels | default dict) (include "gunwale.labels" .root | fromYaml) -}}
name: {{ include "gunwale.name" .root | trunc (int (sub 63 (len $suffix))) | trimSuffix "-" }}{{ $suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "gunwale.strings" $labels | trim | nindent 2 }}
{{- end -}}

{{- define "gunwale.hasWebhook" -}}
{{- if or .Values.webhook.enabled .Values.webhook.validate }}true{{ end -}}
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

{{/* The size of a Kubernetes quantity, in whole MiB. */}}
{{- define "gunwale.mebibytes" -}}
{{- $unit := regexFind "[kKMGT]i?$" (toString .) -}}
{{- $sizes := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- divf (mulf (trimSuffix $unit (toString .)) (get $sizes $unit)) 1048576 | int64 -}}
{{- end -}}

{{/* Kubernetes refuses a request above the limit, and values may set only the request. */}}
{{- define "gunwale.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) -}}
{{- $request := ($resources.requests).memory -}}
{{- $limit := ($resources.limits).memory -}}
{{- if and $request $limit -}}
{{- if ge (include "gunwale.mebibytes" $request | int64) (include "gunwale.mebibytes" $limit | int64) -}}
{{- $_ := set $resources.limits "memory" $request -}}
{{- end -}}
{{- end -}}
{{- toYaml $resources -}}
{{- end -}}
