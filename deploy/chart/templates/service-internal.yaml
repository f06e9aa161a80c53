{{- if include "gunwale.hasInternal" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gunwale.internalName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gunwale.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  {{- if .Values.ipv6 }}
  ipFamilyPolicy: PreferDualStack
  {{- end }}
  selector:
    {{- include "gunwale.selector" . | nindent 4 }}
  ports:
    # The name and number that Knative's placeholder Services expect. It takes HTTP/1.1 too.
    - name: http2
      port: 80
      targetPort: internal
{{- end }}
