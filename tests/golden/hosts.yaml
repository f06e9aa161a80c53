# Hosts lose their case and final dot. An invalid one never becomes the catch-all.
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - host: A.Test.
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}
  - host: "*.test"
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}
  - http:
      paths:
      - {path: /any, pathType: Prefix, backend: {service: {name: web}}}
  - host: "*"
    http:
      paths:
      - {path: /star, pathType: Prefix, backend: {service: {name: web}}}
  - host: a.test:8080
    http:
      paths:
      - {path: /port, pathType: Prefix, backend: {service: {name: web}}}
  - host: empty.test

# Translation:
# host a.test
#   Prefix("/") -> default/web:80 Http1 (web)
# host empty.test
# host *.test
#   Prefix("/") -> default/web:80 Http1 (web)
# host *
#   Prefix("/any") -> default/web:80 Http1 (web)
# endpoints default/web:80 []
# Ingress default/web refused
#   error InvalidHost, line 21, spec.rules[3].host: "*" is not a host name
#   error InvalidHost, line 25, spec.rules[4].host: "a.test:8080" is not a host name
#   note NoPaths, line 29, spec.rules[5]: routes nothing on host empty.test
