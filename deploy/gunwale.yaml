# Generated from deploy/chart by deploy/generate. Edit the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: gunwale
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gunwale
  namespace: "gunwale"
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: gunwale
      app.kubernetes.io/instance: "gunwale"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gunwale
  namespace: "gunwale"
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trafficroutes.gunwale.dev
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    # Deleting it would delete every TrafficRoute, those of other installs too.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: gunwale.dev
  names:
    kind: TrafficRoute
    plural: trafficroutes
    shortNames:
    - troute
    singular: trafficroute
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.domain
      name: Domain
      type: string
    - jsonPath: .status.summary
      name: Traffic
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.domainInternal
      name: Internal
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Splits requests between revisions, and rolls out new revisions.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              className:
                description: >-
                  The IngressClass of the install that serves this route. If unset, the default
                  class is used.
                maxLength: 253
                minLength: 1
                type: string
              domain:
                description: >-
                  The public host name. The default is {name}.{namespace} under the install's
                  route domain.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              port:
                description: >-
                  The name or number of the revisions' port. It is optional if they have only one
                  port.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a port's name, or a number from 1 to 65535
                  rule: type(self) == string || (self >= 1 && self <= 65535)
              rollout:
                description: How traffic moves to a configuration's new latest revision.
                properties:
                  abortAboveErrorPercent:
                    description: >-
                      If a new revision fails more than this percentage of its requests, it loses its
                      traffic.
                    maximum: 100
                    minimum: 0
                    type: number
                  duration:
                    description: >-
                      How long a rollout takes, such as 90s or 1h30m. If it is not set, traffic moves
                      at once.
                    maxLength: 32
                    pattern: ^(0|[0-9]+ms|([0-9]+h)?([0-9]+m)?([0-9]+s)?)$
                    type: string
                  paused:
                    description: Pauses the rollout, and keeps the current traffic split.
                    type: boolean
                type: object
              tls:
                properties:
                  secretName:
                    description: >-
                      A TLS Secret in this namespace. It is used for the domain and for each named
                      target.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - secretName
                type: object
              traffic:
                description: The targets that receive requests. Their percentages must sum to 100.
                items:
                  properties:
                    configurationName:
                      description: >-
                        Selects the latest ready Service whose label gunwale.dev/configuration has this
                        value.
                      maxLength: 253
                      minLength: 1
                      type: string
                    name:
                      description: If it is set, {name}.{domain} sends all of its requests to this target.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    percent:
                      default: 0
                      description: The percentage of requests that this target receives.
                      maximum: 100
                      minimum: 0
                      type: integer
                    revisionName:
                      description: The name of a Service in this namespace.
                      maxLength: 253
                      minLength: 1
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of revisionName and configurationName
                    rule: has(self.revisionName) != has(self.configurationName)
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: the percentages must sum to 100
                  rule: self.map(t, t.percent).sum() == 100
                - message: names must be unique
                  rule: self.all(t, !has(t.name) || self.exists_one(u, has(u.name) && u.name == t.name))
            required:
            - traffic
            type: object
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: waiting for a controller
                reason: Pending
                status: Unknown
                type: AllTrafficAssigned
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: waiting for a controller
                reason: Pending
                status: Unknown
                type: Ready
            properties:
              aborted:
                description: >-
                  Revisions that get no traffic until the annotation gunwale.dev/retry-rollout
                  changes.
                items:
                  properties:
                    message:
                      type: string
                    revisionName:
                      type: string
                    time:
                      format: date-time
                      type: string
                  required:
                  - revisionName
                  - time
                  - message
                  type: object
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - lastTransitionTime
                  type: object
                type: array
              configurations:
                description: The rollout progress of each configuration.
                items:
                  properties:
                    name:
                      type: string
                    proven:
                      description: The newest revisions that have had a ready endpoint.
                      items:
                        type: string
                      type: array
                    since:
                      description: >-
                        When the last stage reached its percentage. It is absent while no traffic is
                        moving.
                      format: date-time
                      type: string
                    stages:
                      description: >-
                        Oldest first. Each stage takes its percentage of the traffic that later stages
                        leave.
                      items:
                        properties:
                          percent:
                            maximum: 255
                            minimum: 0
                            type: integer
                          revisionName:
                            type: string
                        required:
                        - revisionName
                        - percent
                        type: object
                      type: array
                  required:
                  - name
                  type: object
                type: array
              domain:
                type: string
              domainInternal:
                description: The host name that pods use to reach this route.
                type: string
              observedGeneration:
                description: >-
                  The last generation that Gunwale processed, whether or not that generation is
                  served.
                minimum: 0
                type: integer
              observedRetry:
                description: The last value of the annotation gunwale.dev/retry-rollout that Gunwale saw.
                type: string
              servedSpec:
                description: >-
                  The spec that is being served. It is the last spec whose traffic could be
                  assigned.
                properties:
                  className:
                    description: >-
                      The IngressClass of the install that serves this route. If unset, the default
                      class is used.
                    type: string
                  domain:
                    description: >-
                      The public host name. The default is {name}.{namespace} under the install's
                      route domain.
                    type: string
                  port:
                    description: >-
                      The name or number of the revisions' port. It is optional if they have only one
                      port.
                    x-kubernetes-int-or-string: true
                  rollout:
                    description: How traffic moves to a configuration's new latest revision.
                    properties:
                      abortAboveErrorPercent:
                        description: >-
                          If a new revision fails more than this percentage of its requests, it loses its
                          traffic.
                        type: number
                      duration:
                        description: >-
                          How long a rollout takes, such as 90s or 1h30m. If it is not set, traffic moves
                          at once.
                        type: string
                      paused:
                        description: Pauses the rollout, and keeps the current traffic split.
                        type: boolean
                    type: object
                  tls:
                    properties:
                      secretName:
                        description: >-
                          A TLS Secret in this namespace. It is used for the domain and for each named
                          target.
                        type: string
                    required:
                    - secretName
                    type: object
                  traffic:
                    description: The targets that receive requests. Their percentages must sum to 100.
                    items:
                      properties:
                        configurationName:
                          description: >-
                            Selects the latest ready Service whose label gunwale.dev/configuration has this
                            value.
                          type: string
                        name:
                          description: If it is set, {name}.{domain} sends all of its requests to this target.
                          type: string
                        percent:
                          default: 0
                          description: The percentage of requests that this target receives.
                          maximum: 255
                          minimum: 0
                          type: integer
                        revisionName:
                          description: The name of a Service in this namespace.
                          type: string
                      type: object
                    type: array
                required:
                - traffic
                type: object
              summary:
                description: The current traffic split, in one line.
                type: string
              traffic:
                description: The current traffic split.
                items:
                  properties:
                    configurationName:
                      type: string
                    name:
                      type: string
                    percent:
                      maximum: 255
                      minimum: 0
                      type: integer
                    revisionName:
                      type: string
                  required:
                  - revisionName
                  - percent
                  type: object
                type: array
              waiting:
                description: The target that has not had a ready pod yet.
                properties:
                  since:
                    format: date-time
                    type: string
                  target:
                    type: string
                required:
                - target
                - since
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gunwale:gunwale
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: [configuration.konghq.com]
    resources: [kongclusterplugins]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [traefik.io, traefik.containo.us]
    resources: [middlewares, tlsoptions]
    verbs: [list, watch]
  - apiGroups: [configuration.konghq.com]
    resources: [kongplugins]
    verbs: [list, watch]
  - apiGroups: [apisix.apache.org]
    resources: [apisixpluginconfigs]
    verbs: [list, watch]
  - apiGroups: [cloud.google.com]
    resources: [backendconfigs]
    verbs: [list, watch]
  - apiGroups: [gunwale.dev]
    resources: [trafficroutes]
    verbs: [list, watch]
  - apiGroups: [gunwale.dev]
    resources: [trafficroutes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gunwale:gunwale
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gunwale:gunwale
subjects:
  - kind: ServiceAccount
    name: gunwale
    namespace: "gunwale"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gunwale
  namespace: "gunwale"
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
rules:
  # RBAC cannot limit creation to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gunwale]
    verbs: [get, update]
  # For the record of which namespace owns each host.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - gunwale-hosts-0
      - gunwale-hosts-1
      - gunwale-hosts-2
      - gunwale-hosts-3
      - gunwale-hosts-4
      - gunwale-hosts-5
      - gunwale-hosts-6
      - gunwale-hosts-7
      - gunwale-hosts-8
      - gunwale-hosts-9
      - gunwale-hosts-10
      - gunwale-hosts-11
      - gunwale-hosts-12
      - gunwale-hosts-13
      - gunwale-hosts-14
      - gunwale-hosts-15
      - gunwale-hosts-16
      - gunwale-hosts-17
      - gunwale-hosts-18
      - gunwale-hosts-19
      - gunwale-hosts-20
      - gunwale-hosts-21
      - gunwale-hosts-22
      - gunwale-hosts-23
      - gunwale-hosts-24
      - gunwale-hosts-25
      - gunwale-hosts-26
      - gunwale-hosts-27
      - gunwale-hosts-28
      - gunwale-hosts-29
      - gunwale-hosts-30
      - gunwale-hosts-31
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gunwale
  namespace: "gunwale"
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gunwale
subjects:
  - kind: ServiceAccount
    name: gunwale
    namespace: "gunwale"
---
apiVersion: v1
kind: Service
metadata:
  name: gunwale
  namespace: "gunwale"
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
spec:
  type: LoadBalancer
  selector:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
  ports:
    - name: http
      port: 80
      targetPort: http
    - name: https
      port: 443
      targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gunwale
  namespace: "gunwale"
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: gunwale
      app.kubernetes.io/instance: "gunwale"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gunwale
        app.kubernetes.io/instance: "gunwale"
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: gunwale
      # The drain delay, the drain timeout and five seconds to exit.
      terminationGracePeriodSeconds: 250
      # Service links would put GUNWALE_* variables in our environment, which is where flags live.
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: "topology.kubernetes.io/zone"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gunwale
              app.kubernetes.io/instance: "gunwale"
          # The replicas that an upgrade is about to stop must not count.
          matchLabelKeys: [pod-template-hash]
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: gunwale
                    app.kubernetes.io/instance: "gunwale"
      containers:
        - name: gunwale
          image: "gunwale:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - ingress
            - --http=0.0.0.0:8080
            - --https=0.0.0.0:8443
            - --admin=0.0.0.0:9901
            - --ingress-class=gunwale
            - --lease=gunwale
            - --publish-service=gunwale/gunwale
            - --host-record=gunwale/gunwale-hosts
            - --drain-delay=5s
            - --drain-timeout=240s
            - --access-log=json
            - --log-level=info
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 9901}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 64Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: "gunwale"
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    # `gunwale check` finds the record of hosts' owners by this.
    gunwale.dev/host-record: gunwale/gunwale-hosts
spec:
  controller: gunwale.dev/ingress
