{{- if .Values.agent -}}
apiVersion: v1
kind: Service
metadata:
  name: quotum-agent
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "quotum.labels" . }}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: quotum-agent}
  ports: [{name: metrics, port: 9400, targetPort: metrics}]
{{- range $component := list "node" "virtual" }}
{{- $onNode := eq $component "node" }}
{{- $labels := dict "app.kubernetes.io/name" "quotum-agent" "app.kubernetes.io/component" $component }}
---
apiVersion: apps/v1
kind: {{ $onNode | ternary "DaemonSet" "Deployment" }}
metadata:
  name: {{ $onNode | ternary "quotum-agent" "quotum-agent-virtual" }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ include "quotum.labels" $ }}
spec:
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      serviceAccountName: quotum-agent
      {{- range $field := $onNode | ternary (list "imagePullSecrets") (list "imagePullSecrets" "nodeSelector" "tolerations") }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if $onNode }}
      nodeSelector: {mokka.nvidia.com/sgpu-node: "true"}
      tolerations: [{operator: Exists}]
      volumes:
        - {name: driver, hostPath: {path: /var/lib/quotum/driver, type: DirectoryOrCreate}}
      {{- end }}
      securityContext:
        runAsNonRoot: {{ not $onNode }}
        runAsUser: {{ $onNode | ternary 0 65532 }}
        runAsGroup: {{ $onNode | ternary 0 65532 }}
        seccompProfile: {type: RuntimeDefault}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: quotum.dev/virtual-node, operator: DoesNotExist}]
      containers:
        - name: agent
          image: {{ $.Values.image | default (printf "quotum:%s" $.Chart.AppVersion) | quote }}
          command: [quotum]
          args:
            - agent
            - --log-format=json
            - --metrics-address=:9400
          {{- if $onNode }}
            - --node=$(NODE_NAME)
            - --folder=/var/lib/quotum/driver
            - --library=/usr/local/lib/libnvidia-ml.so.1
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          volumeMounts:
            - {name: driver, mountPath: /var/lib/quotum/driver}
          {{- else }}
            - --virtual-nodes
          {{- end }}
          ports: [{name: metrics, containerPort: 9400}]
          readinessProbe:
            httpGet: {port: metrics, path: /readyz}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: {{ $onNode | ternary "128Mi" "1Gi" }}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
{{- end }}
