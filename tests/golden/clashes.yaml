# Ingresses merge across namespaces; the oldest keeps a path, however it is spelt.
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Service
metadata: {name: web, namespace: other}
spec: {ports: [{port: 80}]}
---
kind: Ingress
metadata: {name: z-old, creationTimestamp: 2020-01-01T00:00:00Z, annotations: {gunwale.dev/share-host-with: other}}
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /a, pathType: Prefix, backend: {service: {name: web}}}
---
kind: Ingress
metadata: {name: new, namespace: other, creationTimestamp: 2021-01-01T00:00:00Z}
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /a/, pathType: Prefix, backend: {service: {name: web}}}
      - {path: /b, pathType: Prefix, backend: {service: {name: web}}}
---
kind: Ingress
metadata: {name: a-undated}
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /a/*, pathType: ImplementationSpecific, backend: {service: {name: web}}}

# Translation:
# host a.test
#   Prefix("/a") -> default/web:80 Http1 (z-old)
#   Prefix("/b") -> other/web:80 Http1 (new)
# endpoints default/web:80 []
# endpoints other/web:80 []
# Ingress default/a-undated served
#   note Redundant, line 36, spec.rules[0].http.paths[0]: path "/a" on host a.test is routed the same way by the older Ingress default/z-old
# Ingress default/z-old served
# Ingress other/new refused
#   error Conflict, line 26, spec.rules[0].http.paths[0]: path "/a" on host a.test is taken by the older Ingress default/z-old
