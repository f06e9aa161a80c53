# Without its Secret, a host still serves plain HTTP.
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Secret
metadata: {name: empty}
data: {tls.crt: "", tls.key: ""}
---
kind: Ingress
metadata: {name: web}
spec:
  tls: [{hosts: [a.test], secretName: absent}, {hosts: [b.test], secretName: empty}]
  rules:
  - host: a.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}

# Translation:
# host a.test
#   Prefix("/") -> default/web:80 Http1 (web)
# host b.test
# endpoints default/web:80 []
# Ingress default/web degraded
#   warning SecretNotFound, line 13, spec.tls[0]: Secret default/absent does not exist
#   warning InvalidCertificate, line 13, spec.tls[1]: Secret default/empty has no PEM certificate in tls.crt
