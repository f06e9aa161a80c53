# Serves wiki.localhost from a server on this machine's port 3000, with ingress-nginx's annotations:
#
#   python3 -m http.server --bind 127.0.0.1 3000
#   gunwale ingress --from config/annotations.yaml --http 127.0.0.1:8080
#   curl -i -H 'Host: wiki.localhost' http://127.0.0.1:8080/                    # 302 to /wiki/
#   curl -i -H 'Host: wiki.localhost' http://127.0.0.1:8080/wiki/               # 401
#   curl -u ada:secret -H 'Host: wiki.localhost' http://127.0.0.1:8080/wiki/    # the server's /
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: wiki
  annotations:
    nginx.ingress.kubernetes.io/app-root: /wiki/
    nginx.ingress.kubernetes.io/rewrite-target: /$2
    nginx.ingress.kubernetes.io/proxy-body-size: 8m
    nginx.ingress.kubernetes.io/limit-rps: "10"
    nginx.ingress.kubernetes.io/allowlist-source-range: 127.0.0.0/8
    nginx.ingress.kubernetes.io/auth-type: basic
    nginx.ingress.kubernetes.io/auth-secret: wiki-users
    nginx.ingress.kubernetes.io/auth-realm: Wiki
spec:
  rules:
    - host: wiki.localhost
      http:
        paths:
          - path: /wiki(/|$)(.*)
            pathType: ImplementationSpecific
            backend:
              service:
                name: wiki
                port:
                  number: 80
---
apiVersion: v1
kind: Secret
metadata:
  name: wiki-users
stringData:
  # Lines as `htpasswd -n USER` prints them.
  auth: |
    ada:$apr1$DLIiVl9H$er69Cm59691lJj6zNrcPq/
---
apiVersion: v1
kind: Service
metadata:
  name: wiki
spec:
  ports: [{port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: wiki
  labels: {kubernetes.io/service-name: wiki}
addressType: IPv4
ports: [{port: 3000}]
endpoints:
  - addresses: [127.0.0.1]
