# Forwards connections to a Redis on this machine's port 6379:
#
#   gunwale ingress --from config/tcp-route.yaml
#   redis-cli -p 8003 ping
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: tcp
spec:
  gatewayClassName: gunwale
  addresses: [{value: 127.0.0.1}]
  listeners:
    - {name: tcp, protocol: TCP, port: 8003}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: tcp
spec:
  parentRefs: [{name: tcp}]
  rules:
    - backendRefs: [{name: redis, port: 6379}]
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  ports: [{port: 6379}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: redis
  labels: {kubernetes.io/service-name: redis}
addressType: IPv4
ports: [{port: 6379}]
endpoints:
  - addresses: [127.0.0.1]
