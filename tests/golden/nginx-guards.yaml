# A guarded rule keeps its match and is refused. A canary never displaces its primary.
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Ingress
metadata: {name: open}
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}
---
kind: Ingress
metadata:
  name: auth
  annotations:
    nginx.ingress.kubernetes.io/auth-url: http://auth.test
    nginx.ingress.kubernetes.io/use-regex: true
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /admin(/|$)(.*), pathType: Prefix, backend: {service: {name: web}}}
---
kind: Ingress
metadata:
  name: snippet
  annotations:
    nginx.ingress.kubernetes.io/configuration-snippet: deny all;
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /private, pathType: Prefix, backend: {service: {name: web}}}
---
kind: Ingress
metadata:
  name: canary
  annotations:
    nginx.ingress.kubernetes.io/canary: true
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}

# Translation:
# host a.test
#   Regex("/admin(/|$)(.*)") -> 503 (auth)
#   Prefix("/private") -> 503 (snippet)
#   Prefix("/") -> default/web:80 Http1 (open)
# endpoints default/web:80 []
# Ingress default/auth refused
#   error UnsupportedGuard, line 19, metadata.annotations["nginx.ingress.kubernetes.io/auth-url"]: can restrict access and is not honoured, so every rule answers 503
#   warning UnsupportedAnnotation, line 20, metadata.annotations["nginx.ingress.kubernetes.io/use-regex"]: is not honoured
# Ingress default/canary refused
#   error UnsupportedCanary, line 44, metadata.annotations["nginx.ingress.kubernetes.io/canary"]: is not honoured, so this Ingress gets no requests
# Ingress default/open served
# Ingress default/snippet refused
#   error UnsupportedGuard, line 32, metadata.annotations["nginx.ingress.kubernetes.io/configuration-snippet"]: can restrict access and is not honoured, so every rule answers 503
