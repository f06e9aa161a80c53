# Exact first, then the longer text. A final slash adds nothing to a prefix.
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}
      - {path: /api/, pathType: Prefix, backend: {service: {name: web}}}
      - {path: /a, pathType: Exact, backend: {service: {name: web}}}
      - {path: /a/, pathType: Exact, backend: {service: {name: web}}}
      - {path: /static/*, pathType: ImplementationSpecific, backend: {service: {name: web}}}
      - {path: /v1.0, pathType: ImplementationSpecific, backend: {service: {name: web}}}
      - {path: "/api/v[0-9]+", pathType: ImplementationSpecific, backend: {service: {name: web}}}
      - {path: /café/%7e, pathType: Prefix, backend: {service: {name: web}}}
      - {path: /b/*, pathType: Prefix, backend: {service: {name: web}}}

# Translation:
# host a.test
#   Exact("/a/") -> default/web:80 Http1 (web)
#   Exact("/a") -> default/web:80 Http1 (web)
#   Regex("/api/v[0-9]+", EscapedOrDecoded) -> default/web:80 Http1 (web)
#   Prefix("/caf%C3%A9/~") -> default/web:80 Http1 (web)
#   Prefix("/static") -> default/web:80 Http1 (web)
#   Prefix("/v1.0") -> default/web:80 Http1 (web)
#   Prefix("/api") -> default/web:80 Http1 (web)
#   Prefix("/b/*") -> default/web:80 Http1 (web)
#   Prefix("/") -> default/web:80 Http1 (web)
# endpoints default/web:80 []
# Ingress default/web served
#   note LiteralPath, line 21, spec.rules[0].http.paths[8].path: "/b/*" is matched character for character
