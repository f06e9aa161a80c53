# A path that no request can have is left out; a broken regex holds its literal start.
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - host: a.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web}}}
      - {path: api, pathType: Prefix, backend: {service: {name: web}}}
      - {path: /a/.., pathType: Prefix, backend: {service: {name: web}}}
      - {path: /100%, pathType: Prefix, backend: {service: {name: web}}}
      - {path: "/a?b=c", pathType: Exact, backend: {service: {name: web}}}
      - {path: //, pathType: Prefix, backend: {service: {name: web}}}
      - {path: /admin/(?!login), pathType: ImplementationSpecific, backend: {service: {name: web}}}
      - {path: /a)|(.*, pathType: ImplementationSpecific, backend: {service: {name: web}}}

# Translation:
# host a.test
#   Regex("/admin/", EscapedOrDecoded) -> 503 (web)
#   Regex("/a", EscapedOrDecoded) -> 503 (web)
#   Prefix("/") -> default/web:80 Http1 (web)
# endpoints default/web:80 []
# Ingress default/web refused
#   error InvalidPath, line 14, spec.rules[0].http.paths[1].path: "api" does not start with a slash
#   error InvalidPath, line 15, spec.rules[0].http.paths[2].path: "/a/.." has a . or .. segment
#   error InvalidPath, line 16, spec.rules[0].http.paths[3].path: "/100%" has a malformed escape
#   error InvalidPath, line 17, spec.rules[0].http.paths[4].path: "/a?b=c" has a query or fragment
#   error InvalidPath, line 18, spec.rules[0].http.paths[5].path: "//" ends in two slashes
#   error InvalidRegex, line 19, spec.rules[0].http.paths[6].path: "/admin/(?!login)" is not a usable regex: look-around, including look-ahead and look-behind, is not supported
#   error InvalidRegex, line 20, spec.rules[0].http.paths[7].path: "/a)|(.*" is not a usable regex: unopened group
