{{- if .Values.visibility -}}
apiVersion: v1
kind: Service
metadata:
  name: quotum-visibility
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "quotum.labels" . }}
spec:
  selector: {{ include "quotum.labels" . }}
  ports: [{name: visibility, port: 443, targetPort: visibility}]
{{- range list "v1beta2" "v1beta1" }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: {{ . }}.visibility.kueue.x-k8s.io
  labels: {{ include "quotum.labels" $ }}
spec:
  group: visibility.kueue.x-k8s.io
  version: {{ . }}
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: {{ quote $.Release.Namespace }}, name: quotum-visibility, port: 443}
{{- end }}
{{- end }}
