{{- $settings := include "quotum.settings" . | fromYaml -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: quotum
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "quotum.labels" . }}
data:
  config.yaml: {{ toJson .Values.config }}
{{- if and $settings.parts.haveWebhooks $settings.makesCertificates }}
---
apiVersion: v1
kind: Secret
metadata:
  name: quotum-webhook-cert
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "quotum.labels" . }}
type: Opaque
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quotum
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "quotum.labels" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ include "quotum.labels" . }}
  template:
    metadata:
      labels: {{ include "quotum.labels" . }}
      annotations:
        quotum.dev/config-sha256: {{ sha256sum .Values.config | quote }}
    spec:
      serviceAccountName: quotum
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "quotum.labels" . }}
      containers:
        - name: quotum
          image: {{ .Values.image | default (printf "quotum:%s" .Chart.AppVersion) | quote }}
          args: [run, --config, /etc/quotum/config.yaml, --log-format, json{{ if not $settings.parts.all }}, --parts, {{ quote $settings.parts.list }}{{ end }}]
          command: [quotum]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            {{- if $settings.parts.haveWebhooks }}
            - {name: webhook, containerPort: {{ $settings.webhookPort }}}
            {{- end }}
            - {name: health, containerPort: {{ $settings.healthPort }}}
            {{- with $settings.metricsPort }}
            - {name: metrics, containerPort: {{ . }}}
            {{- end }}
            {{- if .Values.visibility }}
            - {name: visibility, containerPort: {{ $settings.visibilityPort }}}
            {{- end }}
          livenessProbe:
            httpGet: {port: health, path: {{ quote $settings.livenessPath }}}
          readinessProbe:
            httpGet: {port: health, path: {{ quote $settings.readinessPath }}}
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/quotum, readOnly: true}
            {{- if not $settings.makesCertificates }}
            {{- if $settings.parts.haveWebhooks }}
            - {name: certificate, mountPath: {{ quote $settings.certDir }}, readOnly: true}
            {{- end }}
            - {name: metrics-certificate, mountPath: /etc/kueue/metrics/certs, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: quotum}}
        {{- if not $settings.makesCertificates }}
        {{- if $settings.parts.haveWebhooks }}
        - {name: certificate, secret: {secretName: quotum-webhook-cert}}
        {{- end }}
        - {name: metrics-certificate, secret: {secretName: quotum-metrics-cert, optional: true}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quotum
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "quotum.labels" . }}
spec:
  selector:
    matchLabels: {{ include "quotum.labels" . }}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
