# Knative's Ingress: first match wins, probes learn the hash, and internal names stay internal.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata: {name: hello, annotations: {networking.knative.dev/ingress.class: ours}}
spec:
  httpOption: Redirected
  rules:
  - hosts: [hello.test, hello.default.svc.cluster.local]
    http:
      paths:
      - path: /.well-known/acme-challenge/token
        splits: [{serviceName: one, servicePort: 80}]
      - headers: {tag: {exact: new}}
        appendHeaders: {a: <b>}
        splits:
        - {serviceName: one, servicePort: http, percent: 30, appendHeaders: {revision: one}}
        - {serviceName: one, servicePort: 81, percent: 70}
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata: {name: mapped, annotations: {networking.knative.dev/ingress.class: ours}}
spec:
  rules:
  - hosts: [mapped.test]
    visibility: ClusterLocal
    http:
      paths:
      - {path: /own, rewriteHost: hello.default.svc.cluster.local, splits: [{serviceName: hello, servicePort: 80}]}
      - {rewriteHost: secret.other.svc.cluster.local, splits: [{serviceName: hello, servicePort: 80}]}
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata: {name: thief, annotations: {networking.knative.dev/ingress.class: ours}}
spec:
  rules:
  - hosts: [hello.test, secret.other.svc]
    http: {paths: [{splits: [{serviceNamespace: other, serviceName: one, servicePort: 80}]}]}
---
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata: {name: classless}
spec: {rules: [{hosts: [classless.test], http: {paths: [{splits: [{serviceName: one}]}]}}]}
---
apiVersion: v1
kind: Service
metadata: {name: one}
spec: {ports: [{name: http, port: 80}, {name: http2, port: 81}]}
---
apiVersion: v1
kind: Service
metadata: {name: hello}
spec: {type: ExternalName, externalName: internal.edge.svc.cluster.local}

# Translation:
# internal host hello.default.svc.cluster.local
#   StartsWith("/.well-known/acme-challenge/token") Header("k-network-hash", Exact("override")) -> RequestHeader(Set("k-network-hash", Literal("69a0c283921630f7e0130dc1b6dbea32b60c152b772b46af7a085cc53b97d1f2"))) default/one:80 Http1 (hello)
#   StartsWith("/.well-known/acme-challenge/token") -> default/one:80 Http1 (hello)
#   StartsWith("/") Header("tag", Exact("new")) Header("k-network-hash", Exact("override")) -> RequestHeader(Set("a", Literal("<b>"))) RequestHeader(Set("k-network-hash", Literal("69a0c283921630f7e0130dc1b6dbea32b60c152b772b46af7a085cc53b97d1f2"))) [30: RequestHeader(Set("revision", Literal("one"))) default/one:80 Http1][70: default/one:81 H2c] (hello)
#   StartsWith("/") Header("tag", Exact("new")) -> RequestHeader(Set("a", Literal("<b>"))) [30: RequestHeader(Set("revision", Literal("one"))) default/one:80 Http1][70: default/one:81 H2c] (hello)
# internal host hello.test
#   StartsWith("/.well-known/acme-challenge/token") Header("k-network-hash", Exact("override")) -> RequestHeader(Set("k-network-hash", Literal("69a0c283921630f7e0130dc1b6dbea32b60c152b772b46af7a085cc53b97d1f2"))) default/one:80 Http1 (hello)
#   StartsWith("/.well-known/acme-challenge/token") -> default/one:80 Http1 (hello)
#   StartsWith("/") Header("tag", Exact("new")) Header("k-network-hash", Exact("override")) -> RequestHeader(Set("a", Literal("<b>"))) RequestHeader(Set("k-network-hash", Literal("69a0c283921630f7e0130dc1b6dbea32b60c152b772b46af7a085cc53b97d1f2"))) [30: RequestHeader(Set("revision", Literal("one"))) default/one:80 Http1][70: default/one:81 H2c] (hello)
#   StartsWith("/") Header("tag", Exact("new")) -> RequestHeader(Set("a", Literal("<b>"))) [30: RequestHeader(Set("revision", Literal("one"))) default/one:80 Http1][70: default/one:81 H2c] (hello)
# internal host mapped.test
#   StartsWith("/own") Header("k-network-hash", Exact("override")) -> Rewrite(Host(Literal("hello.default.svc.cluster.local"))) RequestHeader(Set("k-network-hash", Literal("5f0ff279b5b03396675863175de14b9b04e8cb6208b812ab1970529dcc115728"))) table internal (mapped)
#   StartsWith("/own") -> Rewrite(Host(Literal("hello.default.svc.cluster.local"))) table internal (mapped)
#   StartsWith("/") Header("k-network-hash", Exact("override")) -> Rewrite(Host(Literal("secret.other.svc.cluster.local"))) RequestHeader(Set("k-network-hash", Literal("5f0ff279b5b03396675863175de14b9b04e8cb6208b812ab1970529dcc115728"))) 503 (mapped)
#   StartsWith("/") -> Rewrite(Host(Literal("secret.other.svc.cluster.local"))) 503 (mapped)
# host hello.test
#   StartsWith("/.well-known/acme-challenge/token") Header("k-network-hash", Exact("override")) -> RequestHeader(Set("k-network-hash", Literal("69a0c283921630f7e0130dc1b6dbea32b60c152b772b46af7a085cc53b97d1f2"))) default/one:80 Http1 (hello)
#   StartsWith("/.well-known/acme-challenge/token") -> default/one:80 Http1 (hello)
#   StartsWith("/") Header("tag", Exact("new")) Header("k-network-hash", Exact("override")) -> RedirectToHttps(301) RequestHeader(Set("a", Literal("<b>"))) RequestHeader(Set("k-network-hash", Literal("69a0c283921630f7e0130dc1b6dbea32b60c152b772b46af7a085cc53b97d1f2"))) [30: RequestHeader(Set("revision", Literal("one"))) default/one:80 Http1][70: default/one:81 H2c] (hello)
#   StartsWith("/") Header("tag", Exact("new")) -> RedirectToHttps(301) RequestHeader(Set("a", Literal("<b>"))) [30: RequestHeader(Set("revision", Literal("one"))) default/one:80 Http1][70: default/one:81 H2c] (hello)
# endpoints default/one:80 []
# endpoints default/one:81 []
# KnativeIngress default/hello served
#   LoadBalancerReady is Unknown: Waiting
#   NetworkConfigured is True: null
#   Ready is Unknown: Waiting
# KnativeIngress default/mapped refused
#   LoadBalancerReady is Unknown: NotConfigured
#   NetworkConfigured is False: InternalService
#   Ready is False: InternalService
#   error InternalService, line 29, spec.rules[0].http.paths[1].splits[0]: Service default/hello leads to Gunwale's internal listener, which must not be public
# KnativeIngress default/thief refused
#   LoadBalancerReady is Unknown: NotConfigured
#   NetworkConfigured is False: HostNotGranted
#   Ready is False: HostNotGranted
#   error HostNotGranted, line 0, spec.rules[0].hosts: host secret.other.svc is an internal name of another namespace
#   error Conflict, line 0, : host hello.test is taken by the older KnativeIngress default/hello
#   error InvalidField, line 37, spec.rules[0].http.paths[0].splits[0]: names a Service in another namespace
