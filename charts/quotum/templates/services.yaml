{{- $settings := include "quotum.settings" . | fromYaml }}
{{- if $settings.parts.haveWebhooks }}
---
apiVersion: v1
kind: Service
metadata:
  name: quotum-webhook
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "quotum.labels" . }}
spec:
  selector: {{ include "quotum.labels" . }}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
{{- end }}
{{- if $settings.metricsPort }}
---
apiVersion: v1
kind: Service
metadata:
  name: quotum-metrics
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "quotum.labels" . }}
spec:
  selector: {{ include "quotum.labels" . }}
  ports: [{name: metrics, port: 8443, targetPort: metrics}]
{{- end }}
