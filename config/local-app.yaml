# Routes app.localhost to a server on this machine's port 3000:
#
#   python3 -m http.server --bind 127.0.0.1 3000
#   gunwale ingress --from config/local-app.yaml --http 127.0.0.1:8080
#   curl -H 'Host: app.localhost' http://127.0.0.1:8080/
#
# Edit this file while the proxy runs, and the change is served at once.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
spec:
  rules:
    - host: app.localhost
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: app
                port:
                  name: http
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  ports:
    - name: http
      port: 80
---
# In a cluster, Kubernetes writes this from the Service's pods.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: app
  labels:
    kubernetes.io/service-name: app
addressType: IPv4
ports:
  - name: http
    port: 3000
endpoints:
  - addresses: [127.0.0.1]
