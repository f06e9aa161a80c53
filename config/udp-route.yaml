# Forwards datagrams to a DNS server on this machine's port 1053:
#
#   gunwale ingress --from config/udp-route.yaml
#   dig @127.0.0.1 -p 8004 example.com
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: udp
spec:
  gatewayClassName: gunwale
  addresses: [{value: 127.0.0.1}]
  listeners:
    - {name: udp, protocol: UDP, port: 8004}
---
apiVersion: gateway.networking.k8s.io/v1
kind: UDPRoute
metadata:
  name: udp
spec:
  parentRefs: [{name: udp}]
  rules:
    - backendRefs: [{name: dns, port: 53}]
---
apiVersion: v1
kind: Service
metadata:
  name: dns
spec:
  ports: [{port: 53, protocol: UDP}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: dns
  labels: {kubernetes.io/service-name: dns}
addressType: IPv4
ports: [{port: 1053, protocol: UDP}]
endpoints:
  - addresses: [127.0.0.1]
