{{- range list "batch-admin" "batch-user" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-{{ . }}-role
  labels: {{ include "quotum.labels" $ }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.kueue.x-k8s.io/{{ . }}: "true"}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quotum-batch-admin
  labels: {app.kubernetes.io/name: quotum, rbac.kueue.x-k8s.io/batch-admin: "true"}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      [admissionchecks, clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloadpriorityclasses, workloads]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues/status, cohorts/status, localqueues/status, workloads/status]
    verbs: [get]
  - apiGroups: [quotamanagement.usagemetricscollector.sigs.k8s.io]
    resources: [resourcequotadescriptors]
    verbs: [get, list, watch, create, update, patch, delete]
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quotum-batch-user
  labels: {app.kubernetes.io/name: quotum, rbac.kueue.x-k8s.io/batch-user: "true"}
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloads], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues/status, workloads/status], verbs: [get]}
  - apiGroups: [quotamanagement.usagemetricscollector.sigs.k8s.io]
    resources: [resourcequotadescriptors]
    verbs: [get, list, watch]
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quotum-metrics-reader
  labels: {{ include "quotum.labels" . }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
