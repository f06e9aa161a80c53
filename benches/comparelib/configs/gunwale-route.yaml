---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: "@name@"
spec:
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
