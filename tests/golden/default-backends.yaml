# A host's own default backend comes first; an Ingress without rules has the rest.
kind: Service
metadata: {name: own}
spec: {ports: [{port: 80}]}
---
kind: Service
metadata: {name: global}
spec: {ports: [{port: 80}]}
---
kind: Ingress
metadata: {name: a-with-rules}
spec:
  defaultBackend: {service: {name: own}}
  rules:
  - host: a.test
    http:
      paths:
      - {path: /a, pathType: Prefix, backend: {service: {name: own}}}
---
kind: Ingress
metadata: {name: b-alone}
spec:
  defaultBackend: {service: {name: global}}
---
kind: Ingress
metadata: {name: c-late}
spec:
  defaultBackend: {service: {name: own}}
---
kind: Ingress
metadata: {name: d-same-host}
spec:
  defaultBackend: {service: {name: global}}
  rules:
  - host: a.test

# Translation:
# host a.test
#   Prefix("/a") -> default/own:80 Http1 (a-with-rules)
#   Prefix("/") -> default/own:80 Http1 (a-with-rules)
# fallback Prefix("/") -> default/global:80 Http1 (b-alone)
# endpoints default/global:80 []
# endpoints default/own:80 []
# Ingress default/a-with-rules served
# Ingress default/b-alone served
# Ingress default/c-late refused
#   error Conflict, line 28, spec.defaultBackend: the default backend is taken by the older Ingress default/b-alone
# Ingress default/d-same-host degraded
#   warning DefaultBackendConflict, line 33, spec.defaultBackend: is not used on host a.test: that of the older Ingress default/a-with-rules is
