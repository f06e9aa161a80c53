image:
  repository: gunwale
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Deployment, or DaemonSet for a replica on each node.
kind: Deployment
# Ignored by a DaemonSet, and with autoscaling.
replicaCount: 2

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # A percentage of resources.requests.cpu. Set that request to what a busy replica should use.
  targetCPUUtilizationPercentage: 75
  # As in a HorizontalPodAutoscaler.
  behavior: {}

# Created only for a Deployment that may have several replicas.
podDisruptionBudget:
  enabled: true
  # A number or a percentage.
  maxUnavailable: 1

ingressClass:
  # Empty: named after the release. Each install in a cluster needs its own.
  name: ""
  # Also serve Ingresses that name no class.
  default: false

# Empty: every namespace. Otherwise read access is granted only in these namespaces, and for the
# RoutePolicies, Secrets and Services in the release's namespace.
watchNamespaces: []
# Serve the release's namespace alone, and create nothing cluster-wide.
singleNamespace: false

# NAMESPACE/NAME of the TLS Secret for clients whose server name matches no Ingress.
defaultCertificate: ""

# IP addresses or host names for Ingress status. Empty: the addresses of the Service below.
publishAddresses: []
# Or NAMESPACE/NAME of another Service that leads to these pods, such as ingress-nginx's.
publishService: ""

# "namespace": a host belongs to the namespace that claimed it first. "shared": any namespace may add
# rules to any host. Empty: "namespace", or "shared" with ingressNginx.enabled.
hostOwnership: ""

# Hosts and the namespaces that may serve them, such as {"*.example.com": [shop, blog]}.
hostGrants: {}

# Serve ExternalName Services. A tenant can then reach whatever the proxy can.
externalNames: false

# Apply the supported directives in configuration-snippet and ingress-nginx's other snippets.
allowSnippets: false
# The CA certificates that verify auth servers and mirrors: PEM, or the name of a ConfigMap in
# this namespace that has them in ca.crt. Empty: the image's.
authCA: ""

ingressNginx:
  # Replace ingress-nginx, with its defaults. This grants the right to read ConfigMaps.
  enabled: false
  # Served beside ingressClass.name. It needs no IngressClass.
  className: nginx
  # IngressClasses that name this controller are served too. Empty: k8s.io/ingress-nginx.
  controllerClass: ""
  # The keys of its ConfigMap, such as {proxy-body-size: 8m}.
  config: {}
  # Or NAMESPACE/NAME of an existing ConfigMap, such as its own.
  configMap: ""
  # Ports and their Services, such as {"5432": "shop/postgres:5432"}.
  tcp: {}
  udp: {}
  # NAMESPACE/NAME of the Service for unmatched requests and custom errors.
  defaultBackendService: ""
  enableSSLPassthrough: false
  watchIngressWithoutClass: false
  # Write Ingress status. Leave it off for as long as ingress-nginx does that.
  updateStatus: false

gatewayAPI:
  # Serve Gateway API. It grants the right to read ConfigMaps, and to create, change and delete any
  # Service in the watched namespaces.
  enabled: false
  # Empty: named after the release. Each install in a cluster needs its own.
  className: ""
  # Needs Gateway API's CRDs to be there first.
  createClass: true
  # Serve every class whose controller is gunwale.dev/gateway. Only for a cluster's one install.
  allClasses: false
  # The type of each Gateway's Service: LoadBalancer or ClusterIP.
  serviceType: LoadBalancer
  # Addresses or CIDRs that a Gateway may ask for in spec.addresses.
  addresses: []

trafficRoutes:
  enabled: true
  # An existing CRD is left alone unless this release owns it.
  installCRD: true
  # A TrafficRoute that names no domain is served at NAME.NAMESPACE under this domain.
  domain: ""

routePolicies:
  # As trafficRoutes.installCRD. null: the same value.
  installCRD: null

# Let the built-in roles admin and edit write TrafficRoutes and RoutePolicies, and view read them.
aggregateRoles: true

# The groups that may list the classes and read the proxy's flags, which `gunwale check`, `explain`
# and `diff` then use. Passwords and files are never published.
settingsReaders: [system:authenticated]

internal:
  # Serve NAME.NAMESPACE.svc.cluster.local, on a port and a Service of their own. With
  # trafficRoutes.enabled, it grants the right to create and change any Service in the watched
  # namespaces.
  enabled: false

knative:
  # Be Knative Serving's networking layer. Implies internal.enabled.
  enabled: false
  # Empty: gunwale.ingress.networking.knative.dev. Each install in a cluster needs its own.
  class: ""

webhook:
  # Add the sidecar to annotated pods in namespaces labelled gunwale.dev/inject=true.
  enabled: false
  # Reject an Ingress or a RoutePolicy that would be refused. This does not need webhook.enabled.
  validate: false
  # The webhook's issuer: openshift, cert-manager:NAME or cert-manager:ClusterIssuer/NAME.
  issuer: ""
  # Or an existing TLS Secret, and its CA certificate in PEM or the base64 of that.
  secretName: ""
  caBundle: ""
  # While the webhook is down, Ignore admits pods without the sidecar and Ingresses unchecked.
  failurePolicy: Fail
  replicaCount: 2
  # For validate, repeat those of the proxy's extraArgs that decide what is served.
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}

# Where a RoutePolicy's rate limits with scope: Global are counted.
rateLimitStore:
  # Your own Valkey or Redis, such as rediss://USER@HOST:6379/0. Leave its password out.
  url: ""
  # A Secret in this namespace, with the key "password".
  passwordSecret: ""
  # Or the password itself. With valkey.enabled, an upgrade without it keeps the old password.
  password: ""
  # A ConfigMap in this namespace, with the store's CA certificates in ca.crt. Empty: the image's.
  caConfigMap: ""
  valkey:
    # Run one Valkey pod, instead of using url. It needs password or passwordSecret.
    enabled: false
    image: valkey/valkey:9-alpine
    # The pod's request and limit.
    memory: 128Mi

# Empty: cluster.local.
clusterDomain: ""

zones:
  # Prefer endpoints in a replica's own zone, then its region. Grants the right to read Nodes.
  enabled: false
  # The Node labels that name a zone and a region. Empty: Kubernetes' standard labels.
  zoneLabel: ""
  regionLabel: ""
  # Requests in flight on each near endpoint at which traffic spills over. null: 64.
  spillRequests: null

# Addresses or CIDRs of the load balancers that send a PROXY header.
proxyProtocolFrom: []
# Addresses or CIDRs of the proxies whose X-Forwarded-* headers are trusted.
trustedProxies: []
# "1.2" or "1.3". Empty: 1.2.
tlsMinVersion: ""

# Listen on IPv6 as well as IPv4. IPv6-only and dual-stack clusters need it; nodes whose kernel
# has no IPv6 cannot run it.
ipv6: false

service:
  # LoadBalancer, NodePort or ClusterIP.
  type: LoadBalancer
  annotations: {}
  ports: {http: 80, https: 443}
  # 0: chosen by the cluster.
  nodePorts: {http: 0, https: 0}
  externalIPs: []
  # Local keeps clients' addresses. Empty: the cluster's default.
  externalTrafficPolicy: ""
  # Empty: PreferDualStack with ipv6, otherwise the cluster's default.
  ipFamilyPolicy: ""
  ipFamilies: []
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

# Listen on the nodes' own addresses. Use it with service.type ClusterIP.
hostNetwork: false
containerPorts: {http: 8080, https: 8443, admin: 9901, internal: 8081}

# The size of the emptyDir for buffered request bodies, in Mi or Gi. One body may take half of it.
bodyVolumeSize: 4Gi

# After SIGTERM: how long to keep accepting, then how long requests in flight may take.
drainDelaySeconds: 5
drainTimeoutSeconds: 240

# json, text or "off". Empty: json, or with ingressNginx.enabled its format.
accessLog: ""
logLevel: info
extraArgs: []
# As a container's env. OTEL_EXPORTER_OTLP_ENDPOINT turns tracing on.
extraEnv: []
# Addresses or CIDRs that may see the admin page and /api. A port-forward needs none.
adminAllow: []

# Set the labels that your Prometheus or Grafana uses to select these objects.
monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    labels: {}
    # Empty: Prometheus's own.
    interval: ""
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    # Empty: {grafana_dashboard: "1"}.
    labels: {}

resources:
  requests: {cpu: 100m, memory: 64Mi}
  # The memory limit is the proxy's budget: near it, the proxy sheds load. A larger request raises it.
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# Empty: replicas prefer different nodes.
affinity: {}
# An even spread of replicas over zones: preferred, required or none.
zoneSpread: preferred
# Constraints given here replace the constraint from zoneSpread.
topologySpreadConstraints: []
priorityClassName: ""
