apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app-00000
spec:
  tls:
    - hosts: ["@host@"]
      secretName: app-tls
  rules:
    - host: "@host@"
      http:
        paths:
          - path: "@prefix@"
            pathType: Prefix
            backend:
              service:
                name: app
                port:
                  number: 80
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  ports:
    - name: web
      port: 80
      appProtocol: "@app_protocol@"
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
---
apiVersion: v1
kind: Secret
metadata:
  name: app-tls
type: kubernetes.io/tls
data:
  tls.crt: "@chain_base64@"
  tls.key: "@key_base64@"
