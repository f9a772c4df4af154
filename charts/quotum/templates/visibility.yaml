{{- if .Values.visibility -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: quotum-visibility
  namespace: kube-system
  labels: {{ include "quotum.labels" . }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [list, watch]}
---
{{ include "quotum.binding" (dict "root" . "name" "quotum-visibility" "namespace" "kube-system") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quotum-visibility-admin
  labels: {app.kubernetes.io/name: quotum, rbac.kueue.x-k8s.io/batch-admin: "true"}
rules:
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [clusterqueues/pendingworkloads, localqueues/pendingworkloads]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quotum-visibility-user
  labels: {app.kubernetes.io/name: quotum, rbac.kueue.x-k8s.io/batch-user: "true"}
rules:
  - {apiGroups: [visibility.kueue.x-k8s.io], resources: [localqueues/pendingworkloads], verbs: [get]}
---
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
