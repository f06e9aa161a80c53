# In a cluster, a slice cannot lead to the proxy itself or its node.
kind: IngressClass
metadata: {name: ours, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: gunwale.dev/ingress}
---
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
ports: [{port: 80}]
endpoints:
- {addresses: [127.0.0.1]}
- {addresses: ["::ffff:169.254.0.1"]}
- {addresses: [10.0.0.1]}
---
kind: Ingress
metadata: {name: web}
spec:
  defaultBackend: {service: {name: web}}

# Translation:
# fallback Prefix("/") -> default/web:80 Http1 (web)
# endpoints default/web:80 [10.0.0.1:80]
# Ingress default/web served
# EndpointSlice default/web refused
#   error ForbiddenAddress, line 0, endpoints: 127.0.0.1:80 is a loopback address, so it gets no requests
