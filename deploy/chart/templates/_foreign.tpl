{{/*
Other controllers' kinds, which are read to learn whether they control access to our routes.
A rule for a CRD that is not installed is valid, and applies if the CRD comes later.
*/}}

{{/* Annotations name these. A route that names one which cannot be read is refused. */}}
{{- define "gunwale.foreignObjectRules" -}}
- apiGroups: [traefik.io, traefik.containo.us]
  resources: [middlewares, tlsoptions]
  verbs: [list, watch]
- apiGroups: [configuration.konghq.com]
  resources: [kongplugins]
  verbs: [list, watch]
- apiGroups: [apisix.apache.org]
  resources: [apisixpluginconfigs]
  verbs: [list, watch]
- apiGroups: [cloud.google.com]
  resources: [backendconfigs]
  verbs: [list, watch]
{{- end -}}

{{- define "gunwale.foreignClusterRules" -}}
- apiGroups: [configuration.konghq.com]
  resources: [kongclusterplugins]
  verbs: [list, watch]
{{- end -}}

{{/* These attach to Gateway API objects. A replica is unready while it may not list an installed one. */}}
{{- define "gunwale.foreignPolicyRules" -}}
- apiGroups: [gateway.envoyproxy.io]
  resources: [securitypolicies, clienttrafficpolicies, envoyextensionpolicies]
  verbs: [list, watch]
- apiGroups: [gateway.kgateway.dev]
  resources: [trafficpolicies, listenerpolicies]
  verbs: [list, watch]
- apiGroups: [agentgateway.dev]
  resources: [agentgatewaypolicies]
  verbs: [list, watch]
- apiGroups: [gateway.solo.io]
  resources: [routeoptions, virtualhostoptions]
  verbs: [list, watch]
- apiGroups: [security.istio.io]
  resources: [authorizationpolicies, requestauthentications]
  verbs: [list, watch]
- apiGroups: [kuadrant.io]
  resources: [authpolicies]
  verbs: [list, watch]
- apiGroups: [gateway.nginx.org]
  resources: [snippetspolicies, wafpolicies]
  verbs: [list, watch]
- apiGroups: [networking.gke.io]
  resources: [gcpbackendpolicies]
  verbs: [list, watch]
- apiGroups: [alb.networking.azure.io]
  resources: [frontendtlspolicies, webapplicationfirewallpolicy]
  verbs: [list, watch]
- apiGroups: [application-networking.k8s.aws]
  resources: [iamauthpolicies]
  verbs: [list, watch]
{{- end -}}
