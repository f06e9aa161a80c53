image:
  repository: gunwale
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicaCount: 2

ingressClass:
  # Empty: named after the release. Each install in a cluster needs its own.
  name: ""
  # Also serve Ingresses that name no class.
  default: false

# Empty: every namespace. Otherwise the rights to read are granted in these only.
watchNamespaces: []

# NAMESPACE/NAME of the TLS Secret for clients whose server name matches no Ingress.
defaultCertificate: ""

# IP addresses or host names for Ingress status. Empty: those of the Service below.
publishAddresses: []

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
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

# Listen on the nodes' own addresses. Use it with service.type ClusterIP.
hostNetwork: false
containerPorts: {http: 8080, https: 8443, admin: 9901}

# After SIGTERM: how long to keep accepting, then how long requests in flight may take.
drainDelaySeconds: 5
drainTimeoutSeconds: 240

# json, text or "off".
accessLog: json
logLevel: info
extraArgs: []

resources:
  requests: {cpu: 100m, memory: 64Mi}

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
topologySpreadConstraints: []
priorityClassName: ""
