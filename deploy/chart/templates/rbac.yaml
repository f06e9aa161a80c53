{{- $name := include "gunwale.name" . -}}
{{- $qualified := include "gunwale.qualifiedName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gunwale.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $qualified }}
  labels:
    {{- include "gunwale.labels" . | nindent 4 }}
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  {{- if not .Values.watchNamespaces }}
  {{- include "gunwale.servingRules" . | nindent 2 }}
  {{- end }}
  {{- if include "gunwale.publishesNodes" . }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  {{- end }}
  {{- if (.Values.gatewayAPI).enabled }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status]
    {{- if not .Values.gatewayAPI.allClasses }}
    resourceNames: [{{ include "gunwale.gatewayClassName" . | quote }}]
    {{- end }}
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- end }}
  {{- if (.Values.zones).enabled }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  {{- end }}
---
{{ include "gunwale.binding" (dict "root" . "name" $qualified) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gunwale.metadata" . | nindent 2 }}
rules:
  # RBAC cannot limit creation to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- if (.Values.gatewayAPI).enabled }}
  # For each Gateway's Service.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  {{- if .Values.watchNamespaces }}
  {{- if not .Values.publishAddresses }}
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ $name }}]
    verbs: [list, watch]
  {{- end }}
  {{- if include "gunwale.hasInternal" . }}
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ include "gunwale.internalName" . }}]
    verbs: [list, watch]
  {{- end }}
  {{- if or (include "gunwale.publishesNodes" .) (include "gunwale.hasInternal" .) }}
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- end }}
  {{- end }}
---
{{ include "gunwale.binding" (dict "root" . "name" $name "namespace" .Release.Namespace) }}
{{- range uniq .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $qualified }}
  namespace: {{ quote . }}
  labels:
    {{- include "gunwale.labels" $ | nindent 4 }}
rules:
  {{- include "gunwale.servingRules" $ | nindent 2 }}
---
{{ include "gunwale.binding" (dict "root" $ "name" $qualified "namespace" .) }}
{{- end }}
{{- $secret := split "/" .Values.defaultCertificate }}
{{- if and .Values.defaultCertificate .Values.watchNamespaces (not (has $secret._0 .Values.watchNamespaces)) }}
{{- $role := printf "%s:default-certificate" $qualified }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: {{ quote $secret._0 }}
  labels:
    {{- include "gunwale.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ quote $secret._1 }}]
    verbs: [get, list, watch]
---
{{ include "gunwale.binding" (dict "root" . "name" $role "namespace" $secret._0) }}
{{- end }}
