# A slip in a file narrows what is served, and never widens it.
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Ingress
metadata: {name: host}
spec:
  rules:
  - hosts: a.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}
---
kind: Ingress
metadata: {name: path}
spec:
  rules:
  - host: b.test
    http:
      paths:
      - {pth: /public, backend: {service: {name: web}}}
      - {path: /a, pathtype: Exact, backend: {service: {name: web}}}
      - {path: /b, pathType: exact, backend: {service: {name: web}}}
      - {path: /c, path: /d, backend: {service: {name: web}}}
      - {path: /port, pathType: Prefix, backend: {service: {name: web, port: 80}}}
      - {path: /fine, pathType: Prefix, backend: {service: {name: web}}}
---
kind: Ingress
metadata: {name: metadata, annotation: {gunwale.dev/https-redirect: true}}
spec:
  rules:
  - host: c.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}
---
kind: Ingress
metadata: {name: rules}
spec:
  defaultBackend: {service: {name: web}}
  rule: [{host: d.test}]

# Translation:
# host b.test
#   Prefix("/port") -> 503 (path)
#   Prefix("/fine") -> default/web:80 Http1 (path)
#   Prefix("/a") -> 503 (path)
#   Prefix("/b") -> 503 (path)
#   Prefix("/c") -> 503 (path)
# host c.test
#   Prefix("/") -> 503 (metadata)
# fallback Prefix("/") -> 503 (rules)
# endpoints default/web:80 []
# Ingress default/host refused
#   error UnknownField, line 10, spec.rules[0].hosts: is not a known field here
# Ingress default/metadata refused
#   error UnknownField, line 30, metadata.annotation: is not a known field here
# Ingress default/path refused
#   error UnknownField, line 22, spec.rules[0].http.paths[0].pth: is not a known field here
#   error UnknownField, line 23, spec.rules[0].http.paths[1].pathtype: is not a known field here
#   error InvalidField, line 24, spec.rules[0].http.paths[2].pathType: "exact" is not valid here
#   error InvalidField, line 25, spec.rules[0].http.paths[3].path: is given twice
#   error InvalidField, line 26, spec.rules[0].http.paths[4].backend.service.port: must be a mapping
# Ingress default/rules refused
#   error UnknownField, line 42, spec.rule: is not a known field here
