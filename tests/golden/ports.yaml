# A port is a number and a protocol; a slice port is found by name, never by targetPort.
kind: Service
metadata: {name: dns}
spec: {ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53, targetPort: 1}]}
---
kind: EndpointSlice
metadata: {name: dns, labels: {kubernetes.io/service-name: dns}}
ports: [{name: udp, port: 5300, protocol: UDP}, {name: tcp, port: 5353}]
endpoints:
- {addresses: [10.0.0.1]}
---
kind: Service
metadata: {name: away}
spec: {type: ExternalName, ports: [{port: 80}]}
---
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /number, pathType: Prefix, backend: {service: {name: dns, port: {number: 53}}}}
      - {path: /name, pathType: Prefix, backend: {service: {name: dns, port: {name: tcp}}}}
      - {path: /only, pathType: Prefix, backend: {service: {name: dns}}}
      - {path: /udp, pathType: Prefix, backend: {service: {name: dns, port: {name: udp}}}}
      - {path: /target, pathType: Prefix, backend: {service: {name: dns, port: {number: 1}}}}
      - {path: /absent, pathType: Prefix, backend: {service: {name: absent}}}
      - {path: /away, pathType: Prefix, backend: {service: {name: away}}}

# Translation:
# host a.test
#   Prefix("/number") -> default/dns:53 Http1 (web)
#   Prefix("/target") -> 503 (web)
#   Prefix("/absent") -> 503 (web)
#   Prefix("/name") -> default/dns:53 Http1 (web)
#   Prefix("/only") -> default/dns:53 Http1 (web)
#   Prefix("/away") -> 503 (web)
#   Prefix("/udp") -> 503 (web)
# endpoints default/dns:53 [10.0.0.1:5353]
# Ingress default/web refused
#   error PortNotFound, line 26, spec.rules[0].http.paths[3].backend: Service default/dns has no TCP port named "udp"
#   error PortNotFound, line 27, spec.rules[0].http.paths[4].backend: Service default/dns has no TCP port 1
#   error ServiceNotFound, line 28, spec.rules[0].http.paths[5].backend: Service default/absent does not exist
#   error ExternalName, line 29, spec.rules[0].http.paths[6].backend: Service default/away is of type ExternalName, which is switched off
# Service default/away refused
#   error MissingField, line 14, spec.externalName: is missing
