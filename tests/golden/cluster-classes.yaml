# The field outranks the annotation. Classless Ingresses are the default class's.
kind: IngressClass
metadata: {name: ours}
spec: {controller: gunwale.dev/ingress}
---
kind: IngressClass
metadata: {name: theirs, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: example.com/other}
---
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Ingress
metadata: {name: field, annotations: {kubernetes.io/ingress.class: theirs}}
spec:
  ingressClassName: ours
  defaultBackend: {service: {name: web}}
---
kind: Ingress
metadata: {name: annotation, annotations: {kubernetes.io/ingress.class: ours}}
spec:
  defaultBackend: {service: {name: web}}
---
kind: Ingress
metadata: {name: theirs, annotations: {kubernetes.io/ingress.class: ours}}
spec:
  ingressClassName: theirs
  defaultBackend: {service: {name: web}}
---
kind: Ingress
metadata: {name: unknown}
spec:
  ingressClassName: unknown
  defaultBackend: {service: {name: web}}
---
kind: Ingress
metadata: {name: classless}
spec:
  defaultBackend: {service: {name: web}}

# Translation:
# fallback Prefix("/") -> default/web:80 Http1 (annotation)
# endpoints default/web:80 []
# Ingress default/annotation served
# Ingress default/field served
#   note Redundant, line 18, spec.defaultBackend: the default backend is routed the same way by the older Ingress default/annotation
