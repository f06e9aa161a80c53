apiVersion: v1
kind: Service
metadata:
  name: shop-GENERATION
  labels: {gunwale.dev/configuration: shop, gunwale.dev/generation: "GENERATION"}
spec:
  selector: {app: shop-GENERATION}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop-GENERATION}
spec:
  selector: {matchLabels: {app: shop-GENERATION}}
  template:
    metadata: {labels: {app: shop-GENERATION}}
    spec:
      # So that replies name the revision.
      hostname: shop-GENERATION
      containers:
        - name: app
          image: cluster-backend:test
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
