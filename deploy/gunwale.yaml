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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routepolicies.gunwale.dev
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
    gateway.networking.k8s.io/policy: Inherited
  annotations:
    # Deleting it would delete every RoutePolicy, those of other installs too.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: gunwale.dev
  names:
    kind: RoutePolicy
    plural: routepolicies
    shortNames:
    - rpolicy
    singular: routepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRefs[0].kind
      name: Kind
      type: string
    - jsonPath: .spec.targetRefs[0].name
      name: Target
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[*].conditions[?(@.reason!="Accepted")].reason
      name: Problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Access controls, limits and settings for any kind of route.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              authentication:
                description: Any one method admits a request, and gives it an identity.
                minProperties: 1
                nullable: true
                properties:
                  apiKey:
                    description: A key in a header. The backend does not get the key.
                    nullable: true
                    properties:
                      header:
                        description: The default is X-API-Key. In Authorization, the key follows the word Bearer.
                        maxLength: 256
                        pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                        type: string
                        x-kubernetes-validations:
                        - message: cannot be Host or a header that frames a message
                          rule: "!(self.lowerAscii() in ['host', 'content-length', 'transfer-encoding', 'trailer', 'te', 'expect', 'connection', 'keep-alive', 'proxy-connection', 'upgrade'])"
                      secretName:
                        description: >-
                          A Secret in this namespace. Each entry's name is an identity, and its value is
                          the key.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - secretName
                    type: object
                  basic:
                    description: A user and a password. The backend does not get the password.
                    nullable: true
                    properties:
                      realm:
                        description: The name that a browser may show when it asks for the password.
                        type: string
                      secretName:
                        description: A Secret in this namespace, with an htpasswd file under the key auth.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - secretName
                    type: object
                  clientCertificate:
                    description: A certificate that the client presents in the TLS handshake.
                    nullable: true
                    properties:
                      caSecretName:
                        description: A Secret in this namespace, with the trusted CAs under the key ca.crt.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - caSecretName
                    type: object
                  identityHeader:
                    description: The backend gets the identity in this header. A client cannot set the header.
                    maxLength: 256
                    minLength: 1
                    nullable: true
                    pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                    type: string
                    x-kubernetes-validations:
                    - message: cannot be Host or a header that frames a message
                      rule: "!(self.lowerAscii() in ['host', 'content-length', 'transfer-encoding', 'trailer', 'te', 'expect', 'connection', 'keep-alive', 'proxy-connection', 'upgrade'])"
                  jwt:
                    description: The issuers whose JSON Web Tokens are accepted.
                    items:
                      description: >-
                        An issuer whose tokens are accepted in the header Authorization, after the word
                        Bearer.
                      properties:
                        audiences:
                          description: The claim aud must have one of these values.
                          items:
                            minLength: 1
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                        caSecretName:
                          description: >-
                            A Secret in this namespace, with the CAs of the keys' server under the key
                            ca.crt.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        claimsToHeaders:
                          additionalProperties:
                            maxLength: 256
                            minLength: 1
                            nullable: true
                            pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                            type: string
                            x-kubernetes-validations:
                            - message: cannot be Host or a header that frames a message
                              rule: "!(self.lowerAscii() in ['host', 'content-length', 'transfer-encoding', 'trailer', 'te', 'expect', 'connection', 'keep-alive', 'proxy-connection', 'upgrade'])"
                          description: >-
                            For each claim, the header that the backend gets it in. A client cannot set
                            these headers.
                          maxProperties: 32
                          type: object
                        forwardToken:
                          description: Whether the backend gets the token. The default is true.
                          type: boolean
                        issuer:
                          description: The exact value of the claim iss.
                          maxLength: 2048
                          minLength: 1
                          type: string
                        jwks:
                          description: >-
                            Where the issuer's keys are. By default, the issuer's discovery document says
                            so.
                          minProperties: 1
                          nullable: true
                          properties:
                            secretName:
                              description: A Secret in this namespace, with the key set under the key jwks.json.
                              maxLength: 253
                              minLength: 1
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            url:
                              description: The URL that the key set is fetched from.
                              minLength: 1
                              nullable: true
                              pattern: ^https?://.+$
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: needs either secretName or url
                            rule: has(self.secretName) != has(self.url)
                      required:
                      - audiences
                      - issuer
                      type: object
                      x-kubernetes-validations:
                      - message: caSecretName has no use with keys in a Secret
                        rule: "!has(self.caSecretName) || !has(self.jwks) || has(self.jwks.url)"
                    maxItems: 16
                    minItems: 1
                    nullable: true
                    type: array
                    x-kubernetes-validations:
                    - message: has an issuer twice
                      rule: self.all(a, self.exists_one(b, a.issuer == b.issuer))
                  oidc:
                    description: |-
                      Sends a browser to an OpenID provider to sign in, and keeps its session in encrypted cookies.
                      Register https://HOST/.gunwale/oidc/callback with the provider, for each host.
                    nullable: true
                    properties:
                      authorizationParameters:
                        additionalProperties:
                          maxLength: 512
                          minLength: 1
                          nullable: true
                          type: string
                        description: |-
                          Further parameters for the provider's sign-in page, such as access_type or audience. The
                          protocol's own parameters, such as scope and state, are refused.
                        maxProperties: 16
                        type: object
                      caSecretName:
                        description: A Secret in this namespace, with the provider's CAs under the key ca.crt.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      claimsToHeaders:
                        additionalProperties:
                          maxLength: 256
                          minLength: 1
                          nullable: true
                          pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                          type: string
                          x-kubernetes-validations:
                          - message: cannot be Host or a header that frames a message
                            rule: "!(self.lowerAscii() in ['host', 'content-length', 'transfer-encoding', 'trailer', 'te', 'expect', 'connection', 'keep-alive', 'proxy-connection', 'upgrade'])"
                        description: |-
                          For each claim of the ID token, the header that the backend gets it in. A client cannot set
                          these headers.
                        maxProperties: 32
                        type: object
                      clientID:
                        minLength: 1
                        type: string
                      clientSecretName:
                        description: |-
                          A Secret in this namespace, with the key client-secret. It may also have cookie-key,
                          cookie-key-next and cookie-key-previous.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      forwardAccessToken:
                        description: >-
                          Whether the backend gets the access token in Authorization. The default is
                          false.
                        type: boolean
                      issuer:
                        description: The provider's issuer URL, exactly as its discovery document has it.
                        minLength: 1
                        pattern: ^https?://.+$
                        type: string
                      maxSessionAge:
                        description: >-
                          A session ends this long after its sign-in, even if it can be refreshed. The
                          default is 24h.
                        maxLength: 32
                        pattern: ^(0|[0-9]+\.[0-9]+(h|m|s|ms)|([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?)$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a time with its unit, from 1m to 720h
                          rule: "type(self) == string ? duration(self) >= duration('1m') && duration(self) <= duration('720h') : false"
                      postLogoutURL:
                        description: "Where a browser goes after /.gunwale/oidc/logout: a URL, or a path on the same host."
                        minLength: 1
                        nullable: true
                        pattern: ^(https?://.+|/([^/].*)?)$
                        type: string
                      scopes:
                        description: The scopes to ask for, in addition to openid.
                        items:
                          minLength: 1
                          pattern: ^[!#-\[\]-~]{1,200}$
                          type: string
                        maxItems: 32
                        type: array
                    required:
                    - clientID
                    - clientSecretName
                    - issuer
                    type: object
                type: object
                x-kubernetes-validations:
                - message: has no method; add one of apiKey, basic, clientCertificate, jwt, oidc
                  rule: >-
                    has(self.apiKey) || has(self.basic) || has(self.clientCertificate) ||
                    has(self.jwt) || has(self.oidc)
              authorization:
                description: Who may send which requests.
                nullable: true
                properties:
                  rules:
                    description: The first rule that matches decides. A request that matches no rule is denied.
                    items:
                      description: >-
                        A rule matches if every field that is set matches. Any value in a list can
                        match.
                      properties:
                        action:
                          enum:
                          - Allow
                          - Deny
                          type: string
                        cidrs:
                          description: The client's address.
                          items:
                            minLength: 1
                            pattern: >-
                              ^(((25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])(/(3[0-2]|[12]?[0-9]))?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(/(12[0-8]|1[01][0-9]|[1-9]?[0-9]))?)$
                            type: string
                          maxItems: 10000
                          minItems: 1
                          nullable: true
                          type: array
                        claims:
                          additionalProperties:
                            items:
                              minLength: 1
                              pattern: ^([^*]|[^*/]\*|[^*].*([^*]|[^/]\*))$
                              type: string
                            maxItems: 64
                            minItems: 1
                            nullable: true
                            type: array
                          description: >-
                            For each claim, the values that match. A nested claim is written as
                            realm_access.roles.
                          maxProperties: 64
                          minProperties: 1
                          nullable: true
                          type: object
                        hosts:
                          description: Host names. In *.example.com, the * stands for one or more labels.
                          items:
                            maxLength: 254
                            minLength: 1
                            pattern: ^(\*\.)?[-A-Za-z0-9_]{1,63}(\.[-A-Za-z0-9_]{1,63})*\.?$
                            type: string
                          maxItems: 64
                          minItems: 1
                          nullable: true
                          type: array
                        identities:
                          description: A token's subject, a key's name, a user, or a name in a client certificate.
                          items:
                            minLength: 1
                            pattern: ^([^*]|[^*/]\*|[^*].*([^*]|[^/]\*))$
                            type: string
                          maxItems: 10000
                          minItems: 1
                          nullable: true
                          type: array
                        methods:
                          description: Methods, in upper case. GET includes HEAD.
                          items:
                            minLength: 1
                            pattern: ^[-A-Z]+$
                            type: string
                            x-kubernetes-validations:
                            - message: is not a method; to match every method, leave methods out
                              rule: self != 'ALL' && self != 'ANY'
                          maxItems: 64
                          minItems: 1
                          nullable: true
                          type: array
                        pathPrefixes:
                          description: Prefixes of the path that the client sends. A prefix matches whole segments.
                          items:
                            maxLength: 256
                            minLength: 1
                            pattern: ^/[^*{(|\[^,;\\?#]*$
                            type: string
                          maxItems: 64
                          minItems: 1
                          nullable: true
                          type: array
                      required:
                      - action
                      type: object
                    maxItems: 128
                    minItems: 1
                    type: array
                required:
                - rules
                type: object
              compression:
                description: Compresses responses for the clients that accept it.
                properties:
                  contentTypes:
                    description: The media types to compress. The default is the common types of text.
                    items:
                      minLength: 1
                      pattern: ^(\*|[^*;, ]*/[^*;, ]*)$
                      type: string
                    maxItems: 64
                    type: array
                  encodings:
                    description: >-
                      In order of preference. The default is all of them. An empty list switches
                      compression off.
                    items:
                      enum:
                      - Zstd
                      - Brotli
                      - Gzip
                      type: string
                    maxItems: 3
                    type: array
                  minSize:
                    description: A shorter response is not compressed. The default is 1Ki.
                    minimum: 0
                    pattern: ^[0-9]{1,18}([kMG]|[KMG]i)?$
                    x-kubernetes-int-or-string: true
                type: object
              cors:
                description: >-
                  The fields of Gateway API's CORS filter. A preflight request needs no
                  credentials.
                properties:
                  allowCredentials:
                    description: Whether a page may send cookies.
                    type: boolean
                  allowHeaders:
                    description: The request headers that a page may send, or *.
                    items:
                      pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                      type: string
                    type: array
                  allowMethods:
                    description: Methods, or *.
                    items:
                      pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                      type: string
                    type: array
                  allowOrigins:
                    description: Origins such as https://example.com or https://*.example.com, or *.
                    items:
                      pattern: ^(\*|https?://(\*|(\*\.)?[-A-Za-z0-9_.]+)(:[0-9]{1,5})?)$
                      type: string
                    type: array
                  exposeHeaders:
                    description: The response headers that a page may read, or *.
                    items:
                      pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                      type: string
                    type: array
                  maxAge:
                    description: For how many seconds a browser may cache the answer to a preflight request.
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                type: object
              exclude:
                description: >-
                  The requests that this policy does not apply to. Other policies still apply to
                  them.
                items:
                  description: An exclusion covers a request if every field that is set matches it.
                  minProperties: 1
                  properties:
                    hosts:
                      description: Host names. In *.example.com, the * stands for one or more labels.
                      items:
                        maxLength: 254
                        minLength: 1
                        pattern: ^(\*\.)?[-A-Za-z0-9_]{1,63}(\.[-A-Za-z0-9_]{1,63})*\.?$
                        type: string
                      maxItems: 64
                      minItems: 1
                      nullable: true
                      type: array
                    internal:
                      description: If true, only requests to the internal listener match.
                      type: boolean
                    namespaces:
                      description: The namespaces of routes.
                      items:
                        maxLength: 63
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 10000
                      minItems: 1
                      nullable: true
                      type: array
                    pathPrefixes:
                      description: Prefixes of the path that the client sends. A prefix matches whole segments.
                      items:
                        maxLength: 256
                        minLength: 1
                        pattern: ^/[^*{(|\[^,;\\?#]*$
                        type: string
                      maxItems: 64
                      minItems: 1
                      nullable: true
                      type: array
                  type: object
                  x-kubernetes-validations:
                  - message: would exclude every request; name hosts, namespaces, or prefixes other than /
                    rule: >-
                      has(self.hosts) || has(self.namespaces) || (has(self.internal) &&
                      self.internal) || (has(self.pathPrefixes) && !('/' in self.pathPrefixes))
                maxItems: 128
                type: array
              externalAuth:
                description: >-
                  Asks an auth server about each request. Only 200, or OK in gRPC, admits the
                  request.
                nullable: true
                properties:
                  backendRef:
                    description: >-
                      The auth server's Service. A Service in another namespace needs a
                      ReferenceGrant.
                    properties:
                      group:
                        type: string
                      kind:
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      namespace:
                        type: string
                      port:
                        maximum: 65535
                        minimum: 1
                        type: integer
                    required:
                    - name
                    - port
                    type: object
                  forwardBody:
                    properties:
                      maxSize:
                        description: |-
                          The auth server gets a body of up to this many bytes, and a larger body gets 413. 0 sends no
                          body. The limit is 8388608.
                        maximum: 8388608
                        minimum: 0
                        type: integer
                    type: object
                  grpc:
                    properties:
                      allowedHeaders:
                        description: The request headers that the auth server gets. The default is all of them.
                        items:
                          minLength: 1
                          pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                          type: string
                        maxItems: 64
                        type: array
                    type: object
                  http:
                    properties:
                      allowedHeaders:
                        description: The request headers that the auth server gets, besides Host and Authorization.
                        items:
                          minLength: 1
                          pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                          type: string
                        maxItems: 64
                        type: array
                      allowedResponseHeaders:
                        description: |-
                          The headers to copy from the auth server's response to the request. A client cannot send
                          them itself. The default is to copy all headers, and then a client can send the others.
                        items:
                          minLength: 1
                          pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                          type: string
                        maxItems: 64
                        type: array
                      path:
                        description: A prefix for the request's path.
                        maxLength: 1024
                        pattern: ^[-A-Za-z0-9/._~!$&'()*+,;=:@%]*$
                        type: string
                    type: object
                  protocol:
                    description: GRPC is Envoy's ext_authz protocol.
                    enum:
                    - HTTP
                    - GRPC
                    type: string
                required:
                - backendRef
                - protocol
                type: object
                x-kubernetes-validations:
                - message: has the settings of the other protocol
                  rule: "self.protocol == 'HTTP' ? !has(self.grpc) : !has(self.http)"
              grpcWeb:
                description: Turns gRPC-Web requests into gRPC, for a backend that speaks HTTP/2.
                type: boolean
              hsts:
                description: Sets Strict-Transport-Security on responses over TLS.
                properties:
                  includeSubDomains:
                    type: boolean
                  maxAge:
                    description: The default is 8760h, which is a year.
                    maxLength: 32
                    pattern: ^(0|[0-9]+\.[0-9]+(h|m|s|ms)|([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a time with its unit, from 0s to 87600h
                      rule: "type(self) == string ? duration(self) >= duration('0s') && duration(self) <= duration('87600h') : self == 0"
                  preload:
                    type: boolean
                type: object
              httpsRedirect:
                description: Redirects plain HTTP to HTTPS with 308, before any credentials are asked for.
                type: boolean
              ipAccess:
                description: Which client addresses may send requests.
                minProperties: 1
                nullable: true
                properties:
                  allow:
                    description: If this list is set, every other address is denied.
                    items:
                      minLength: 1
                      pattern: >-
                        ^(((25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])(/(3[0-2]|[12]?[0-9]))?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(/(12[0-8]|1[01][0-9]|[1-9]?[0-9]))?)$
                      type: string
                    maxItems: 10000
                    minItems: 1
                    nullable: true
                    type: array
                  deny:
                    description: These addresses are denied, even if allow has them.
                    items:
                      minLength: 1
                      pattern: >-
                        ^(((25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])(/(3[0-2]|[12]?[0-9]))?|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(/(12[0-8]|1[01][0-9]|[1-9]?[0-9]))?)$
                      type: string
                    maxItems: 10000
                    type: array
                type: object
              maxBodySize:
                description: A larger request body gets 413. 0 means no limit.
                minimum: 0
                pattern: ^[0-9]{1,18}([kMG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              rateLimits:
                description: A request must be within every limit.
                items:
                  description: A token bucket for each key. A request that finds its bucket empty gets 429.
                  properties:
                    burst:
                      description: How many requests can pass at once. The default is the value of requests.
                      maximum: 1000000000
                      minimum: 1
                      type: integer
                    key:
                      description: "What is counted: ClientIP, Identity, Route or Header:NAME. The default is ClientIP."
                      minLength: 1
                      nullable: true
                      pattern: "^(ClientIP|Identity|Route|Header: ?[-A-Za-z0-9!#$%&'*+.^_`|~]+)$"
                      type: string
                    per:
                      description: The period, in whole seconds from 1s to 744h.
                      maxLength: 32
                      pattern: ^([0-9]+h)?([0-9]+m)?([0-9]+s)?$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a time with its unit, from 1s to 744h
                        rule: "type(self) == string ? duration(self) >= duration('1s') && duration(self) <= duration('744h') : false"
                    requests:
                      description: How many requests are allowed in each period.
                      maximum: 1000000000
                      minimum: 1
                      type: integer
                    scope:
                      description: >-
                        Whether each replica counts alone, or all count together in a store. The
                        default is Replica.
                      enum:
                      - Replica
                      - Global
                      nullable: true
                      type: string
                  required:
                  - per
                  - requests
                  type: object
                maxItems: 8
                type: array
              responseHeaders:
                description: Edits of every response's headers, as in Gateway API's ResponseHeaderModifier.
                properties:
                  add:
                    description: These headers are added to the backend's.
                    items:
                      properties:
                        name:
                          maxLength: 256
                          minLength: 1
                          pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                          type: string
                        value:
                          minLength: 1
                          type: string
                      required:
                      - name
                      - value
                      type: object
                    type: array
                  remove:
                    description: These headers are removed.
                    items:
                      maxLength: 256
                      pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                      type: string
                    type: array
                  set:
                    description: These headers replace the backend's.
                    items:
                      properties:
                        name:
                          maxLength: 256
                          minLength: 1
                          pattern: ^[-A-Za-z0-9!#$%&'*+.^_`|~]+$
                          type: string
                        value:
                          minLength: 1
                          type: string
                      required:
                      - name
                      - value
                      type: object
                    type: array
                type: object
              retries:
                description: >-
                  A request that may have reached a backend is retried only if its method is
                  idempotent.
                properties:
                  attempts:
                    description: How often a request is retried. The default is 1.
                    maximum: 10
                    minimum: 0
                    type: integer
                  backoff:
                    description: The wait before the first retry. The default is 25ms.
                    maxLength: 32
                    pattern: ^(0|[0-9]+\.[0-9]+(h|m|s|ms)|([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a time with its unit, from 0s to 168h
                      rule: "type(self) == string ? duration(self) >= duration('0s') && duration(self) <= duration('168h') : self == 0"
                  codes:
                    description: These statuses are retried, as well as connection errors and timeouts.
                    items:
                      maximum: 599
                      minimum: 400
                      type: integer
                    maxItems: 64
                    type: array
                type: object
              targetRefs:
                description: The objects that the policy applies to. A route can also name the policy itself.
                items:
                  properties:
                    group:
                      description: The group of the kind. It may be left out.
                      maxLength: 253
                      type: string
                    kind:
                      enum:
                      - IngressClass
                      - GatewayClass
                      - Gateway
                      - ListenerSet
                      - Ingress
                      - TrafficRoute
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      - UDPRoute
                      - Service
                      minLength: 1
                      type: string
                    name:
                      description: The name of an object in the policy's namespace, or of a class.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: >-
                        A listener of a Gateway or ListenerSet, a named rule of a Gateway API route, or
                        a port of a Service.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: group is not the group of the kind; correct it, or leave it out
                    rule: "!has(self.group) || self.group == {\"GRPCRoute\":\"gateway.networking.k8s.io\",\"Gateway\":\"gateway.networking.k8s.io\",\"GatewayClass\":\"gateway.networking.k8s.io\",\"HTTPRoute\":\"gateway.networking.k8s.io\",\"Ingress\":\"networking.k8s.io\",\"IngressClass\":\"networking.k8s.io\",\"ListenerSet\":\"gateway.networking.k8s.io\",\"Service\":\"\",\"TCPRoute\":\"gateway.networking.k8s.io\",\"TLSRoute\":\"gateway.networking.k8s.io\",\"TrafficRoute\":\"gunwale.dev\",\"UDPRoute\":\"gateway.networking.k8s.io\"}[self.kind]"
                  - message: sectionName cannot be used with this kind; leave requests out with exclude
                    rule: "!has(self.sectionName) || !(self.kind in ['IngressClass', 'GatewayClass', 'Ingress', 'TrafficRoute'])"
                maxItems: 16
                minItems: 1
                nullable: true
                type: array
              timeouts:
                description: 0 switches a timeout off, except for connect.
                properties:
                  backendRequest:
                    description: The time until the response has ended, for each attempt.
                    maxLength: 32
                    pattern: ^(0|[0-9]+\.[0-9]+(h|m|s|ms)|([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a time with its unit, from 0s to 168h
                      rule: "type(self) == string ? duration(self) >= duration('0s') && duration(self) <= duration('168h') : self == 0"
                  connect:
                    description: The time for connecting to a pod.
                    maxLength: 32
                    pattern: ^(0|[0-9]+\.[0-9]+(h|m|s|ms)|([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a time with its unit, from 1ms to 168h
                      rule: "type(self) == string ? duration(self) >= duration('1ms') && duration(self) <= duration('168h') : false"
                  request:
                    description: The time until the response has ended, across all attempts.
                    maxLength: 32
                    pattern: ^(0|[0-9]+\.[0-9]+(h|m|s|ms)|([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a time with its unit, from 0s to 168h
                      rule: "type(self) == string ? duration(self) >= duration('0s') && duration(self) <= duration('168h') : self == 0"
                  streamIdle:
                    description: How long a body or a WebSocket may be silent.
                    maxLength: 32
                    pattern: ^(0|[0-9]+\.[0-9]+(h|m|s|ms)|([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?)$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a time with its unit, from 0s to 168h
                      rule: "type(self) == string ? duration(self) >= duration('0s') && duration(self) <= duration('168h') : self == 0"
                type: object
            type: object
          status:
            properties:
              ancestors:
                items:
                  properties:
                    ancestorRef:
                      description: One of the policy's targets. A policy that has no targets names itself.
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                        sectionName:
                          type: string
                      required:
                      - group
                      - kind
                      - name
                      type: object
                    conditions:
                      description: >-
                        Accepted says whether the policy is enforced on the target. Degraded says which
                        part does not work as written.
                      items:
                        properties:
                          lastTransitionTime:
                            format: date-time
                            type: string
                          message:
                            type: string
                          observedGeneration:
                            minimum: 0
                            type: integer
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
                        - reason
                        - message
                        - lastTransitionTime
                        type: object
                      maxItems: 8
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      type: string
                  required:
                  - ancestorRef
                  - controllerName
                  - conditions
                  type: object
                maxItems: 16
                type: array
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
  name: gunwale:gunwale:edit
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [gunwale.dev]
    resources: [trafficroutes, routepolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gunwale:gunwale:view
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [gunwale.dev]
    resources: [trafficroutes, routepolicies]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gunwale:gunwale:settings
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list]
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
    verbs: [get, create, patch]
  - apiGroups: [gunwale.dev]
    resources: [routepolicies]
    verbs: [list, watch]
  - apiGroups: [gunwale.dev]
    resources: [routepolicies/status]
    verbs: [patch]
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
  name: gunwale:gunwale:settings
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gunwale:gunwale:settings
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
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
  name: gunwale:gunwale:settings
  namespace: "gunwale"
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [gunwale]
    verbs: [get]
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
  name: gunwale:gunwale:settings
  namespace: "gunwale"
  labels:
    app.kubernetes.io/name: gunwale
    app.kubernetes.io/instance: "gunwale"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gunwale:gunwale:settings
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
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
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: "bodies"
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
            - --body-dir=/bodies
            - --max-body-files=4Gi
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
          volumeMounts:
            - {name: bodies, mountPath: /bodies}
      volumes:
        - name: bodies
          emptyDir: {sizeLimit: 4Gi}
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
    # `gunwale check` finds the policies on classes by this.
    gunwale.dev/install-namespace: "gunwale"
    # `gunwale check` reads the proxy's settings from this Lease.
    gunwale.dev/lease: gunwale/gunwale
    # `gunwale check` finds the record of hosts' owners by this.
    gunwale.dev/host-record: gunwale/gunwale-hosts
spec:
  controller: gunwale.dev/ingress
