# TrafficRoutes: their names, Knative's revisions, and meeting an Ingress.
apiVersion: gunwale.dev/v1alpha1
kind: TrafficRoute
metadata: {name: shop, annotations: {gunwale.dev/https-redirect: "true"}}
spec:
  domain: Shop.Test.
  traffic:
  - {configurationName: shop, percent: 90}
  - {revisionName: old, percent: 10}
  - {name: old, revisionName: old}
---
apiVersion: gunwale.dev/v1alpha1
kind: TrafficRoute
metadata: {name: old}
spec: {domain: taken.test, traffic: [{revisionName: old, percent: 100}]}
---
apiVersion: gunwale.dev/v1alpha1
kind: TrafficRoute
metadata: {name: a.b}
spec: {domain: x.other.svc.cluster.local, traffic: [{revisionName: old, percent: 100}]}
---
apiVersion: gunwale.dev/v1alpha1
kind: TrafficRoute
metadata: {name: 1-mistaken}
spec:
  domain: mistaken.test
  rollout: {duration: 10, abortAboveErrorPercent: 5%}
  traffic:
  - {name: A, revisionName: old, configurationName: shop, percent: 100}
  - {revision: old, percent: 101}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - host: taken.test
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-00002}}}]}
  - host: shop.test
    http: {paths: [{path: /inside, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  ownerReferences: [{apiVersion: gunwale.dev/v1alpha1, kind: TrafficRoute, name: shop, uid: "1"}]
spec: {type: ExternalName, externalName: internal.edge.svc.cluster.local}
---
apiVersion: v1
kind: Service
metadata: {name: old}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-00002
  labels: {serving.knative.dev/configuration: shop, serving.knative.dev/configurationGeneration: "2", serving.knative.dev/revision: shop-00002}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-00003-private
  labels: {serving.knative.dev/configuration: shop, serving.knative.dev/configurationGeneration: "3", networking.internal.knative.dev/serviceType: Private}
spec: {ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: old, labels: {kubernetes.io/service-name: old}}
ports: [{port: 8080}]
endpoints: [{addresses: [10.0.0.1]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: shop-00002, labels: {kubernetes.io/service-name: shop-00002}}
ports: [{port: 8080}]
endpoints: [{addresses: [10.0.0.2]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: shop-00003-private, labels: {kubernetes.io/service-name: shop-00003-private}}
ports: [{port: 8080}]
endpoints: [{addresses: [10.0.0.3]}]

# Translation:
# internal host old.shop.default.svc.cluster.local
#   Prefix("/") -> default/old:80 Http1 (shop)
# internal host shop.default
#   Prefix("/") -> [10: default/old:80 Http1][90: RequestHeader(Set("knative-serving-revision", Literal("shop-00002"))) RequestHeader(Set("knative-serving-namespace", Literal("default"))) default/shop-00002:80 Http1] (shop)
# internal host shop.default.svc
#   Prefix("/") -> [10: default/old:80 Http1][90: RequestHeader(Set("knative-serving-revision", Literal("shop-00002"))) RequestHeader(Set("knative-serving-namespace", Literal("default"))) default/shop-00002:80 Http1] (shop)
# internal host shop.default.svc.cluster.local
#   Prefix("/") -> [10: default/old:80 Http1][90: RequestHeader(Set("knative-serving-revision", Literal("shop-00002"))) RequestHeader(Set("knative-serving-namespace", Literal("default"))) default/shop-00002:80 Http1] (shop)
# host mistaken.test
#   Prefix("/") -> 503 (1-mistaken)
# host old.shop.test
#   Prefix("/") -> RedirectToHttps(308) default/old:80 Http1 (shop)
# host shop.test
#   Prefix("/inside") -> 503 (web)
#   Prefix("/") -> RedirectToHttps(308) [10: default/old:80 Http1][90: RequestHeader(Set("knative-serving-revision", Literal("shop-00002"))) RequestHeader(Set("knative-serving-namespace", Literal("default"))) default/shop-00002:80 Http1] (shop)
# host taken.test
#   Prefix("/") -> default/shop-00002:80 Http1 (web)
# endpoints default/old:80 [10.0.0.1:8080]
# endpoints default/shop-00002:80 [10.0.0.2:8080]
# Ingress default/web refused
#   error InternalService, line 40, spec.rules[1].http.paths[0].backend: Service default/shop leads to Gunwale's internal listener, which must not be public
# TrafficRoute default/1-mistaken refused
#   AllTrafficAssigned is False: InvalidField
#   Ready is False: InvalidField
#   error InvalidField, line 27, spec.rollout.duration: "10" is not valid here
#   error InvalidField, line 27, spec.rollout.abortAboveErrorPercent: "5%" is not valid here
#   error InvalidField, line 29, spec.traffic[0]: needs exactly one of revisionName and configurationName
#   error InvalidField, line 29, spec.traffic[0].name: "A" is not a DNS label
#   error UnknownField, line 30, spec.traffic[1].revision: is not a known field here
#   error InvalidField, line 30, spec.traffic[1].percent: "101" is not valid here
#   error InvalidField, line 30, spec.traffic[1]: needs exactly one of revisionName and configurationName
#   warning NoInternalName, line 0, metadata.name: is no name for a Service, so the route has no internal name
# TrafficRoute default/a.b refused
#   AllTrafficAssigned is False: InvalidHost
#   Ready is False: InvalidHost
#   error InvalidHost, line 20, spec.domain: "x.other.svc.cluster.local" is an internal name, which the public ports never serve
#   warning NoInternalName, line 0, metadata.name: is no name for a Service, so the route has no internal name
# TrafficRoute default/old refused
#   AllTrafficAssigned is False: DomainConflict
#   Ready is False: DomainConflict
#   error Conflict, line 15, spec.domain: path "/" on host taken.test is taken by the older Ingress default/web
#   warning NoInternalName, line 0, metadata.name: is also that of Service default/old, which is left alone, so the route has no internal name
# TrafficRoute default/shop served
#   AllTrafficAssigned is True: Assigned
#   Ready is True: Assigned
