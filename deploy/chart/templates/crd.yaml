{{- /* A template, since Helm never upgrades what is in crds/. */ -}}
{{- if and .Values.trafficRoutes.enabled (not .Values.singleNamespace) .Values.trafficRoutes.installCRD -}}
{{- $name := "trafficroutes.gunwale.dev" -}}
{{- $existing := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name -}}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing -}}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $existing -}}
{{- /* Helm refuses to install over an object that is not this release's. */ -}}
{{- if or (not $existing) (and (eq $release .Release.Name) (eq $namespace .Release.Namespace)) -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  labels:
    {{- include "gunwale.labels" . | nindent 4 }}
  annotations:
    # Deleting it would delete every TrafficRoute, those of other installs too.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
{{ .Files.Get "files/trafficroutes.yaml" | regexFind "(?ms)^spec:.*" | required "the CRD has no spec" }}
{{- end }}
{{- end }}
