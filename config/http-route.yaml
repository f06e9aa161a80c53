# Serves shop.localhost from servers on this machine's ports 3001 and 3002:
#
#   gunwale ingress --from config/http-route.yaml
#   curl -H 'Host: shop.localhost' http://127.0.0.1:8000/
#   curl -i -H 'Host: shop.localhost' http://127.0.0.1:8000/old/page
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: http
spec:
  gatewayClassName: gunwale
  addresses: [{value: 127.0.0.1}]
  listeners:
    - {name: http, protocol: HTTP, port: 8000}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: http
spec:
  parentRefs: [{name: http}]
  hostnames: [shop.localhost]
  rules:
    - matches:
        - path: {type: PathPrefix, value: /old}
      filters:
        - type: RequestRedirect
          requestRedirect:
            statusCode: 301
            path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}
    - matches:
        - headers: [{name: x-version, value: next}]
      backendRefs: [{name: web-v2, port: 80}]
    - filters:
        - type: CORS
          cors: {allowOrigins: ["https://*.example.com"], allowMethods: [PUT]}
      timeouts: {request: 10s}
      retry: {codes: [503], attempts: 2}
      sessionPersistence: {type: Cookie}
      backendRefs:
        - {name: web-v1, port: 80, weight: 9}
        - {name: web-v2, port: 80, weight: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: web-v1
spec:
  ports: [{port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-v1
  labels: {kubernetes.io/service-name: web-v1}
addressType: IPv4
ports: [{port: 3001}]
endpoints:
  - addresses: [127.0.0.1]
---
apiVersion: v1
kind: Service
metadata:
  name: web-v2
spec:
  ports: [{port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-v2
  labels: {kubernetes.io/service-name: web-v2}
addressType: IPv4
ports: [{port: 3002}]
endpoints:
  - addresses: [127.0.0.1]
