# Serves one service of a gRPC server on this machine's port 50051:
#
#   gunwale ingress --from config/grpc-route.yaml
#   grpc_health_probe -addr 127.0.0.1:8001
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: grpc
spec:
  gatewayClassName: gunwale
  addresses: [{value: 127.0.0.1}]
  listeners:
    - {name: grpc, protocol: HTTP, port: 8001}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: grpc
spec:
  parentRefs: [{name: grpc}]
  rules:
    - matches:
        - method: {service: grpc.health.v1.Health}
      backendRefs: [{name: health, port: 50051}]
---
apiVersion: v1
kind: Service
metadata:
  name: health
spec:
  ports: [{port: 50051}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: health
  labels: {kubernetes.io/service-name: health}
addressType: IPv4
ports: [{port: 50051}]
endpoints:
  - addresses: [127.0.0.1]
