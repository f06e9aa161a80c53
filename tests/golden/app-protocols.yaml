# appProtocol chooses how we speak to a port.
kind: Service
metadata: {name: web}
spec: {ports:
  [{port: 1, appProtocol: kubernetes.io/h2c}, {port: 2, appProtocol: grpc},
   {port: 3, appProtocol: HTTPS}, {port: 4, appProtocol: mqtt}]}
---
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /1, pathType: Prefix, backend: {service: {name: web, port: {number: 1}}}}
      - {path: /2, pathType: Prefix, backend: {service: {name: web, port: {number: 2}}}}
      - {path: /3, pathType: Prefix, backend: {service: {name: web, port: {number: 3}}}}
      - {path: /4, pathType: Prefix, backend: {service: {name: web, port: {number: 4}}}}

# Translation:
# host a.test
#   Prefix("/1") -> default/web:1 H2c (web)
#   Prefix("/2") -> default/web:2 H2c (web)
#   Prefix("/3") -> default/web:3 Tls(web.default.svc) (web)
#   Prefix("/4") -> default/web:4 Http1 (web)
# endpoints default/web:1 []
# endpoints default/web:2 []
# endpoints default/web:3 []
# endpoints default/web:4 []
# Ingress default/web served
#   note UnverifiedBackend, line 17, spec.rules[0].http.paths[2].backend: Service default/web is reached over TLS, but its certificate is not verified
#   note UnknownAppProtocol, line 18, spec.rules[0].http.paths[3].backend: Service default/web has appProtocol "mqtt", and gets HTTP/1.1
