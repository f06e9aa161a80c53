apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: relay
spec:
  gatewayClassName: gunwale
  addresses:
    - value: "@loopback@"
  listeners:
    - name: tcp
      protocol: TCP
      port: @http_port@
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: app
spec:
  parentRefs:
    - name: relay
  rules:
    - backendRefs:
        - name: app
          port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  ports:
    - name: web
      port: 80
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: app
  labels:
    kubernetes.io/service-name: app
addressType: IPv4
ports:
  - name: web
    port: @backend_port@
endpoints:
  - addresses: ["@loopback@"]
    conditions:
      ready: true
