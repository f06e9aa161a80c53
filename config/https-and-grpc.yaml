# A site and a gRPC API behind one host, for a cluster. It needs a TLS Secret named shop-tls,
# and pods labelled app: web and app: orders.
#
#   gunwale check --from config/https-and-grpc.yaml
#   kubectl apply -f config/https-and-grpc.yaml
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    gunwale.dev/https-redirect: "true"
spec:
  ingressClassName: gunwale
  tls:
    - hosts: [shop.example.com]
      secretName: shop-tls
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: web
                port:
                  name: http
          - path: /shop.v1.Orders
            pathType: Prefix
            backend:
              service:
                name: orders
                port:
                  name: grpc
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
---
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector:
    app: orders
  ports:
    - name: grpc
      port: 50051
      appProtocol: kubernetes.io/h2c
