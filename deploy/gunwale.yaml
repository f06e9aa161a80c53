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
spec:
  controller: gunwale.dev/ingress
