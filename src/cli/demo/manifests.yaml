# What `gunwale demo` serves. It fills in the `$NAME`s.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  tls: [{hosts: [shop.localhost], secretName: shop}]
  rules:
  - host: shop.localhost
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
      - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: shop}
type: kubernetes.io/tls
stringData: {tls.crt: $CERTIFICATE, tls.key: $KEY}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: http, port: $WEB_1}]
endpoints: [{addresses: [127.0.0.1]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-2, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: http, port: $WEB_2}]
endpoints: [{addresses: [127.0.0.1]}]
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec: {ports: [{name: http, port: 80, appProtocol: kubernetes.io/h2c}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: api-1, labels: {kubernetes.io/service-name: api}}
addressType: IPv4
ports: [{name: http, port: $API_1}]
endpoints: [{addresses: [127.0.0.1]}]
---
apiVersion: gunwale.dev/v1alpha1
kind: TrafficRoute
metadata: {name: blog}
spec:
  domain: blog.localhost
  traffic:
  - {revisionName: blog-v1, percent: 80}
  - {name: next, configurationName: blog, percent: 20}
---
apiVersion: v1
kind: Service
metadata: {name: blog-v1, labels: {gunwale.dev/configuration: blog}}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: blog-v1, labels: {kubernetes.io/service-name: blog-v1}}
addressType: IPv4
ports: [{name: http, port: $BLOG_1}]
endpoints: [{addresses: [127.0.0.1]}]
---
apiVersion: v1
kind: Service
metadata: {name: blog-v2, labels: {gunwale.dev/configuration: blog}}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: blog-v2, labels: {kubernetes.io/service-name: blog-v2}}
addressType: IPv4
ports: [{name: http, port: $BLOG_2}]
endpoints: [{addresses: [127.0.0.1]}]
