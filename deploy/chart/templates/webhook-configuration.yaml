{{- if include "gunwale.hasWebhook" . -}}
{{- $webhook := .Values.webhook -}}
{{- $name := include "gunwale.webhookName" . -}}
{{- $issuer := $webhook.issuer | default "" -}}
{{- $caBundle := $webhook.caBundle | default "" -}}
{{- if not (contains "-----BEGIN" $caBundle) -}}
{{- $caBundle = b64dec (nospace $caBundle) -}}
{{- end -}}
{{- if and $issuer $webhook.caBundle -}}
{{- fail "webhook.issuer supplies the CA: unset webhook.caBundle" -}}
{{- else if not (or $issuer $webhook.secretName) -}}
{{- fail "the webhook needs a certificate: set webhook.issuer, or webhook.secretName and webhook.caBundle" -}}
{{- else if contains "PRIVATE KEY" $caBundle -}}
{{- fail "webhook.caBundle holds a private key: give only the CA certificate" -}}
{{- else if not (or $issuer (contains "-----BEGIN CERTIFICATE-----" $caBundle)) -}}
{{- fail "webhook.caBundle must be the CA certificate, in PEM or the base64 of that: try --set-file" -}}
{{- end -}}
{{- range $action := list (and $webhook.enabled "inject") (and $webhook.validate "validate") | compact }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ ternary "Mutating" "Validating" (eq $action "inject") }}WebhookConfiguration
metadata:
  name: {{ $name }}.{{ $.Release.Namespace }}
  labels:
    {{- include "gunwale.webhookLabels" $ | nindent 4 }}
  {{- if eq $issuer "openshift" }}
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
  {{- else if $issuer }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  {{- /* Policies have an entry of their own, because those in the release's namespace always count. */}}
  {{- range $entry := ternary (list "validate" "validate-policies") (list "inject") (eq $action "validate") }}
  - name: {{ $entry }}.gunwale.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $webhook.failurePolicy }}
    timeoutSeconds: 10
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ $.Release.Namespace | quote }}
        path: /{{ $action }}
      {{- with $caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    {{- if eq $action "validate" }}
    {{- $isForPolicies := eq $entry "validate-policies" }}
    rules:
      {{- if $isForPolicies }}
      - apiGroups: [gunwale.dev]
        apiVersions: [v1alpha1]
        resources: [routepolicies]
      {{- else }}
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        resources: [ingresses]
      {{- end }}
        operations: [CREATE, UPDATE]
        scope: Namespaced
    {{- with $.Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ ternary (append . $.Release.Namespace) . $isForPolicies | uniq | toJson }}
    {{- end }}
    {{- else }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchLabels:
        gunwale.dev/inject: "true"
      matchExpressions:
        # These are excluded whatever their labels, so that the webhook can start while it is down.
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list $.Release.Namespace "kube-system" | uniq | toJson }}
    # Other pods never reach the webhook, so they start while it is down.
    matchConditions:
      - name: annotated
        expression: >-
          has(object.metadata.annotations) &&
          ('gunwale.dev/inject' in object.metadata.annotations
          ? object.metadata.annotations['gunwale.dev/inject'] != 'false'
          : ['gunwale.dev/inbound', 'gunwale.dev/outbound', 'gunwale.dev/capture', 'gunwale.dev/mutual-tls']
          .exists(name, name in object.metadata.annotations))
    {{- end }}
  {{- end }}
{{- end }}
{{- if hasPrefix "cert-manager:" $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "gunwale.webhookMetadata" . | nindent 2 }}
spec:
  secretName: {{ include "gunwale.webhookSecret" . | quote }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef:
    group: cert-manager.io
    kind: {{ ternary "ClusterIssuer" "Issuer" (contains "/" $issuer) }}
    name: {{ $issuer | trimPrefix "cert-manager:" | trimPrefix "ClusterIssuer/" | quote }}
{{- end }}
{{- end }}
