# What the calling sidecar knows of the Service. The port `tls` is the other sidecar's.
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  ports:
    - name: web
      port: 80
    - name: tls
      port: 443
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: app
  labels:
    kubernetes.io/service-name: app
addressType: IPv4
ports:
  - name: tls
    port: @https_port@
endpoints:
  - addresses: ["@loopback@"]
    conditions:
      ready: true
