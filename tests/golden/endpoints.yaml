# Slices merge. Ready endpoints of one family serve; failing that, draining ones.
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Service
metadata: {name: leaving}
spec: {ports: [{port: 80}]}
---
kind: EndpointSlice
metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}
ports: [{port: 8080}]
endpoints:
- {addresses: [10.0.0.2, 10.9.9.9]}
- {addresses: [10.0.0.3], conditions: {ready: false}}
- {addresses: [10.0.0.4], conditions: {ready: false, terminating: true}}
---
kind: EndpointSlice
metadata: {name: web-2, labels: {kubernetes.io/service-name: web}}
ports: [{port: 8080}]
endpoints:
- {addresses: [10.0.0.2]}
- {addresses: [10.0.0.1]}
- {addresses: [nowhere]}
---
kind: EndpointSlice
metadata: {name: web-6, labels: {kubernetes.io/service-name: web}}
ports: [{port: 8080}]
endpoints:
- {addresses: ["fd00::1"]}
---
kind: EndpointSlice
metadata: {name: leaving, labels: {kubernetes.io/service-name: leaving}}
ports: [{port: 80}]
endpoints:
- {addresses: [10.0.1.1], conditions: {ready: false, terminating: true}}
- {addresses: [10.0.1.2], conditions: {ready: false, serving: false, terminating: true}}
---
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}
      - {path: /old, pathType: Prefix, backend: {service: {name: leaving}}}

# Translation:
# host a.test
#   Prefix("/old") -> default/leaving:80 Http1 (web)
#   Prefix("/") -> default/web:80 Http1 (web)
# endpoints default/leaving:80 [10.0.1.1:80]
# endpoints default/web:80 [10.0.0.1:8080, 10.0.0.2:8080]
# Ingress default/web served
# EndpointSlice default/web-2 refused
#   error InvalidField, line 24, endpoints[2].addresses[0]: "nowhere" is not valid here
