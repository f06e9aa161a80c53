# Passes TLS for secure.localhost through to a server on this machine's port 3443:
#
#   gunwale ingress --from config/tls-route.yaml
#   curl -k https://secure.localhost:8002/
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: tls
spec:
  gatewayClassName: gunwale
  addresses: [{value: 127.0.0.1}]
  listeners:
    - {name: tls, protocol: TLS, port: 8002, tls: {mode: Passthrough}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata:
  name: tls
spec:
  parentRefs: [{name: tls}]
  hostnames: [secure.localhost]
  rules:
    - backendRefs: [{name: secure, port: 443}]
---
apiVersion: v1
kind: Service
metadata:
  name: secure
spec:
  ports: [{port: 443}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: secure
  labels: {kubernetes.io/service-name: secure}
addressType: IPv4
ports: [{port: 3443}]
endpoints:
  - addresses: [127.0.0.1]
