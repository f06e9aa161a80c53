# Rolls shop.localhost from a server on this machine's port 3001 to one on 3002:
#
#   gunwale ingress --from config/traffic-route.yaml --http 127.0.0.1:8080
#   curl -H 'Host: shop.localhost' http://127.0.0.1:8080/
#   curl http://127.0.0.1:9901/api/status
#
# Mark the last endpoint ready while the proxy runs, and the rollout begins.
apiVersion: gunwale.dev/v1alpha1
kind: TrafficRoute
metadata:
  name: shop
spec:
  domain: shop.localhost
  rollout: {duration: 1m, abortAboveErrorPercent: 5}
  traffic:
    - {configurationName: shop, percent: 100}
    - {name: first, revisionName: shop-v1}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-v1
  labels: {gunwale.dev/configuration: shop, gunwale.dev/generation: "1"}
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: shop-v1
  labels: {kubernetes.io/service-name: shop-v1}
addressType: IPv4
ports: [{name: http, port: 3001}]
endpoints:
  - addresses: [127.0.0.1]
---
apiVersion: v1
kind: Service
metadata:
  name: shop-v2
  labels: {gunwale.dev/configuration: shop, gunwale.dev/generation: "2"}
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: shop-v2
  labels: {kubernetes.io/service-name: shop-v2}
addressType: IPv4
ports: [{name: http, port: 3002}]
endpoints:
  - addresses: [127.0.0.1]
    conditions: {ready: false}
