# Generated from src/api/traffic_route; see crd.rs there.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trafficroutes.gunwale.dev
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
              public:
                description: >-
                  If it is false, the route has no public host. An Ingress or an HTTPRoute can
                  still use it as a backend.
                type: boolean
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
                  abortAboveLatency:
                    description: >-
                      If a new revision takes longer than this to respond at latencyPercentile, it
                      loses its traffic.
                    maxLength: 32
                    pattern: ^[1-9][0-9]*(ms|s|m)$
                    type: string
                  duration:
                    description: >-
                      How long a rollout takes, such as 90s or 1h30m. If it is not set, traffic moves
                      at once.
                    maxLength: 32
                    pattern: ^(0|[0-9]+ms|([0-9]+h)?([0-9]+m)?([0-9]+s)?)$
                    type: string
                  latencyPercentile:
                    description: >-
                      The percentage of responses that must come within abortAboveLatency. The
                      default is 95.
                    maximum: 100
                    minimum: 1
                    type: number
                  paused:
                    description: Pauses the rollout, and keeps the current traffic split.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: latencyPercentile needs abortAboveLatency
                  rule: "!has(self.latencyPercentile) || has(self.abortAboveLatency)"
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
            x-kubernetes-validations:
            - message: "a route with public: false can have neither domain nor tls"
              rule: "!has(self.public) || self.public || !(has(self.domain) || has(self.tls))"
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
                  public:
                    description: >-
                      If it is false, the route has no public host. An Ingress or an HTTPRoute can
                      still use it as a backend.
                    type: boolean
                  rollout:
                    description: How traffic moves to a configuration's new latest revision.
                    properties:
                      abortAboveErrorPercent:
                        description: >-
                          If a new revision fails more than this percentage of its requests, it loses its
                          traffic.
                        type: number
                      abortAboveLatency:
                        description: >-
                          If a new revision takes longer than this to respond at latencyPercentile, it
                          loses its traffic.
                        type: string
                      duration:
                        description: >-
                          How long a rollout takes, such as 90s or 1h30m. If it is not set, traffic moves
                          at once.
                        type: string
                      latencyPercentile:
                        description: >-
                          The percentage of responses that must come within abortAboveLatency. The
                          default is 95.
                        type: number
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
