# What is not honoured is said.
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Ingress
metadata:
  name: web
  annotations:
    gunwale.dev/https-redirect: true
    gunwale.dev/https-redirects: true
    nginx.ingress.kubernetes.io/proxy-body-size: 0
    nginx.ingress.kubernetes.io/auth-tls-verify-client: off
    nginx.ingress.kubernetes.io/configuration-snippet: add_header Access-Control-Allow-Origin *;
    example.com/other: ignored
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}

# Translation:
# host a.test
#   Prefix("/") -> RedirectToHttps(308) default/web:80 Http1 (web)
# endpoints default/web:80 []
# Ingress default/web degraded
#   warning UnknownAnnotation, line 11, metadata.annotations["gunwale.dev/https-redirects"]: is unknown and has no effect
#   warning UnsupportedAnnotation, line 14, metadata.annotations["nginx.ingress.kubernetes.io/configuration-snippet"]: has no effect but to remove headers, since snippets are not allowed
