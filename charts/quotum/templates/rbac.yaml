{{/* Generated from crates/install. To rewrite it: QUOTUM_REWRITE=1 cargo test --workspace --test chart */}}
{{- $settings := include "quotum.settings" . | fromYaml }}
---
apiVersion: "v1"
kind: "ServiceAccount"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum"}
rules:
  - {apiGroups: [""], resources: ["limitranges", "nodes", "resourcequotas"], verbs: ["list", "watch"]}
  - {apiGroups: [""], resources: ["namespaces"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: [""], resources: ["pods"], verbs: ["list", "watch", "patch", "delete"]}
  - {apiGroups: [""], resources: ["pods/status"], verbs: ["patch"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["localqueues", "workloadpriorityclasses"], verbs: ["list", "watch"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["workloads"], verbs: ["list", "watch", "create", "patch", "delete"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["admissionchecks", "clusterqueues", "cohorts", "resourceflavors", "topologies"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["clusterqueues/status", "cohorts/status", "localqueues/status", "workloads/status"], verbs: ["patch"]}
  - {apiGroups: ["node.k8s.io"], resources: ["runtimeclasses"], verbs: ["list", "watch"]}
  - {apiGroups: ["quotum.dev"], resources: ["quotagrants"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["quotum.dev"], resources: ["quotagrants/status"], verbs: ["patch"]}
  - {apiGroups: ["scheduling.k8s.io"], resources: ["priorityclasses"], verbs: ["list", "watch"]}
  - {apiGroups: ["tensor-fusion.ai"], resources: ["gpuresourcequotas", "workloadprofiles"], verbs: ["list", "watch"]}
  - {apiGroups: [""], resources: ["events"], verbs: ["create"]}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-jobs"}
rules:
  {{- include "quotum.jobRules" . | indent 2 }}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-jobs"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-jobs"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-admission-lease", namespace: {{ quote $settings.leaseNamespace }}}
rules:
  - {apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["create"]}
  - {apiGroups: ["coordination.k8s.io"], resourceNames: [{{ quote $settings.leaseName }}], resources: ["leases"], verbs: ["get", "update"]}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-admission-lease", namespace: {{ quote $settings.leaseNamespace }}}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "quotum-admission-lease"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-budgets", namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: ["configmaps"], verbs: ["list", "watch"]}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-budgets", namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "quotum-budgets"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.gpuQuota }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-gpu-quota"}
rules:
  - {apiGroups: [""], resources: ["nodes"], verbs: ["list", "watch"]}
  - {apiGroups: [""], resources: ["namespaces", "pods"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["resourceflavors", "workloads"], verbs: ["list", "watch"]}
  - {apiGroups: ["tensor-fusion.ai"], resources: ["workloadprofiles"], verbs: ["list", "watch"]}
  - {apiGroups: ["tensor-fusion.ai"], resources: ["gpuresourcequotas"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["tensor-fusion.ai"], resources: ["gpuresourcequotas/status"], verbs: ["patch"]}
  - {apiGroups: [""], resources: ["events"], verbs: ["create"]}
{{- end }}
{{- if $settings.parts.gpuQuota }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-gpu-quota"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-gpu-quota"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.bootstrap }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-bootstrap"}
rules:
  - {apiGroups: [""], resources: ["nodes", "pods"], verbs: ["list", "watch"]}
  - {apiGroups: [""], resources: ["namespaces"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["apps"], resources: ["daemonsets"], verbs: ["list", "watch"]}
  - {apiGroups: ["components.platform.opendatahub.io"], resources: ["kueues"], verbs: ["list", "watch"]}
  - {apiGroups: ["components.platform.opendatahub.io"], resources: ["kueues/status"], verbs: ["patch"]}
  - {apiGroups: ["kueue.openshift.io"], resources: ["kueues"], verbs: ["create"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["clusterqueues", "cohorts", "localqueues", "resourceflavors", "topologies"], verbs: ["list", "watch", "create", "patch", "delete"]}
  - {apiGroups: ["operators.coreos.com"], resources: ["operatorconditions"], verbs: ["list", "watch"]}
  - {apiGroups: ["services.platform.opendatahub.io"], resources: ["auths"], verbs: ["list", "watch"]}
  - {apiGroups: ["kueue.openshift.io"], resourceNames: ["cluster"], resources: ["kueues"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["rbac.authorization.k8s.io"], resourceNames: ["kueue-admin-rolebinding"], resources: ["clusterrolebindings"], verbs: ["list", "watch", "create", "patch", "delete"]}
  - {apiGroups: ["rbac.authorization.k8s.io"], resourceNames: ["kueue-clusterqueue-viewer-role"], resources: ["clusterroles"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: [""], resourceNames: ["kueue-manager-config"], resources: ["configmaps"], verbs: ["list", "watch"]}
  - {apiGroups: [""], resources: ["events"], verbs: ["create"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["clusterqueues", "clusterqueues/status"], verbs: ["get"]}
  - {apiGroups: ["rbac.authorization.k8s.io"], resourceNames: ["kueue-batch-admin-role"], resources: ["clusterroles"], verbs: ["bind"]}
{{- end }}
{{- if $settings.parts.bootstrap }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-bootstrap"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-bootstrap"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.rightsizing }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-rightsizing"}
rules:
  - {apiGroups: [""], resources: ["resourcequotas"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["cohorts", "localqueues"], verbs: ["list", "watch"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["clusterqueues"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["clusterqueues/status"], verbs: ["patch"]}
  - {apiGroups: ["quotamanagement.usagemetricscollector.sigs.k8s.io"], resources: ["resourcequotadescriptors"], verbs: ["list", "watch"]}
  - {apiGroups: ["quotamanagement.usagemetricscollector.sigs.k8s.io"], resources: ["resourcequotadescriptors/status"], verbs: ["patch"]}
  - {apiGroups: ["quotum.dev"], resources: ["quotagrants"], verbs: ["list", "watch"]}
  - {apiGroups: ["tensor-fusion.ai"], resources: ["gpuresourcequotas"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["tensor-fusion.ai"], resources: ["gpuresourcequotas/status"], verbs: ["patch"]}
  - {apiGroups: [""], resources: ["events"], verbs: ["create"]}
{{- end }}
{{- if $settings.parts.rightsizing }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-rightsizing"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-rightsizing"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.rightsizing }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-history", namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: ["configmaps"], verbs: ["list", "watch", "create", "patch", "delete"]}
{{- end }}
{{- if $settings.parts.rightsizing }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-history", namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "quotum-history"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.ledger }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-ledger"}
rules:
  - {apiGroups: [""], resources: ["namespaces", "nodes", "pods"], verbs: ["list", "watch"]}
  - {apiGroups: ["batch"], resources: ["cronjobs", "jobs"], verbs: ["list", "watch"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["clusterqueues", "cohorts", "localqueues", "resourceflavors", "workloads"], verbs: ["list", "watch"]}
  - {apiGroups: ["quotum.dev"], resources: ["quotagrants"], verbs: ["list", "watch"]}
  - {apiGroups: ["tensor-fusion.ai"], resources: ["workloadprofiles"], verbs: ["list", "watch"]}
{{- end }}
{{- if $settings.parts.ledger }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-ledger"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-ledger"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.ledger }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-ledger-jobs"}
rules:
  {{- include "quotum.ledgerJobRules" . | indent 2 }}
{{- end }}
{{- if $settings.parts.ledger }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-ledger-jobs"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-ledger-jobs"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.ledger }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-ledger-writer", namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: ["configmaps"], verbs: ["list", "watch", "create", "patch", "delete"]}
  - {apiGroups: [""], resources: ["events"], verbs: ["create"]}
{{- end }}
{{- if $settings.parts.ledger }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-ledger-writer", namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "quotum-ledger-writer"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.fleet }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-fleet"}
rules:
  - {apiGroups: [""], resources: ["nodes"], verbs: ["list", "watch", "create", "patch", "delete"]}
  - {apiGroups: [""], resources: ["pods"], verbs: ["list", "watch", "delete"]}
  - {apiGroups: [""], resources: ["nodes/status", "pods/status"], verbs: ["patch"]}
  - {apiGroups: ["batch"], resources: ["jobs"], verbs: ["list", "watch"]}
  - {apiGroups: ["mokka.nvidia.com"], resources: ["sgpurackprofiles", "sgpuruntimepolicies"], verbs: ["list", "watch"]}
  - {apiGroups: ["mokka.nvidia.com"], resources: ["sgpuracks"], verbs: ["list", "watch", "create", "patch", "delete"]}
  - {apiGroups: ["mokka.nvidia.com"], resources: ["sgpuinventories"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["mokka.nvidia.com"], resources: ["sgpuinventories/status", "sgpuracks/status", "sgpuruntimepolicies/status"], verbs: ["patch"]}
  - {apiGroups: ["mokka.nvidia.com"], resources: ["sgpuinventories/finalizers"], verbs: ["update"]}
  - {apiGroups: [""], resources: ["events"], verbs: ["create"]}
{{- end }}
{{- if $settings.parts.fleet }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-fleet"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-fleet"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.fleet }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-node-leases", namespace: "kube-node-lease"}
rules:
  - {apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["create", "patch"]}
{{- end }}
{{- if $settings.parts.fleet }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-node-leases", namespace: "kube-node-lease"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "quotum-node-leases"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-lease", namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["create"]}
  - {apiGroups: ["coordination.k8s.io"], resourceNames: ["quotum"], resources: ["leases"], verbs: ["get", "update"]}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-lease", namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "quotum-lease"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-reviews"}
rules:
  - {apiGroups: ["authentication.k8s.io"], resources: ["tokenreviews"], verbs: ["create"]}
  - {apiGroups: ["authorization.k8s.io"], resources: ["subjectaccessreviews"], verbs: ["create"]}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-reviews"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-reviews"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- if $settings.parts.admission }}
{{- if $settings.makesCertificates }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-certificate", namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resourceNames: ["quotum-webhook-cert"], resources: ["secrets"], verbs: ["get", "list", "watch", "update"]}
{{- end }}
{{- else }}
{{- if $settings.parts.ledger }}
{{- if $settings.makesCertificates }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-certificate", namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resourceNames: ["quotum-webhook-cert"], resources: ["secrets"], verbs: ["get", "list", "watch", "update"]}
{{- end }}
{{- end }}
{{- end }}
{{- if $settings.parts.admission }}
{{- if $settings.makesCertificates }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-certificate", namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "quotum-certificate"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- else }}
{{- if $settings.parts.ledger }}
{{- if $settings.makesCertificates }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-certificate", namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "quotum-certificate"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
{{- if $settings.parts.admission }}
{{- if $settings.makesCertificates }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-webhooks"}
rules:
  - {apiGroups: ["admissionregistration.k8s.io"], resourceNames: ["quotum"], resources: ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["apiextensions.k8s.io"], resourceNames: ["admissionchecks.kueue.x-k8s.io", "clusterqueues.kueue.x-k8s.io", "cohorts.kueue.x-k8s.io", "localqueues.kueue.x-k8s.io", "workloads.kueue.x-k8s.io"], resources: ["customresourcedefinitions"], verbs: ["list", "watch", "patch"]}
  - {apiGroups: ["apiregistration.k8s.io"], resourceNames: ["v1beta2.visibility.kueue.x-k8s.io", "v1beta1.visibility.kueue.x-k8s.io"], resources: ["apiservices"], verbs: ["list", "watch"]}
{{- else }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-webhooks"}
rules:
  - {apiGroups: ["admissionregistration.k8s.io"], resourceNames: ["quotum"], resources: ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"], verbs: ["list", "watch"]}
  - {apiGroups: ["apiextensions.k8s.io"], resourceNames: ["admissionchecks.kueue.x-k8s.io", "clusterqueues.kueue.x-k8s.io", "cohorts.kueue.x-k8s.io", "localqueues.kueue.x-k8s.io", "workloads.kueue.x-k8s.io"], resources: ["customresourcedefinitions"], verbs: ["list", "watch"]}
  - {apiGroups: ["apiregistration.k8s.io"], resourceNames: ["v1beta2.visibility.kueue.x-k8s.io", "v1beta1.visibility.kueue.x-k8s.io"], resources: ["apiservices"], verbs: ["list", "watch"]}
{{- end }}
{{- else }}
{{- if $settings.parts.ledger }}
{{- if $settings.makesCertificates }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-webhooks"}
rules:
  - {apiGroups: ["admissionregistration.k8s.io"], resourceNames: ["quotum"], resources: ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"], verbs: ["list", "watch", "patch"]}
{{- else }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-webhooks"}
rules:
  - {apiGroups: ["admissionregistration.k8s.io"], resourceNames: ["quotum"], resources: ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"], verbs: ["list", "watch"]}
{{- end }}
{{- end }}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-webhooks"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-webhooks"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- else }}
{{- if $settings.parts.ledger }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-webhooks"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-webhooks"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- end }}
{{- if .Values.visibility }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-visibility", namespace: "kube-system"}
rules:
  - {apiGroups: [""], resourceNames: ["extension-apiserver-authentication"], resources: ["configmaps"], verbs: ["list", "watch"]}
{{- end }}
{{- if .Values.visibility }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "RoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-visibility", namespace: "kube-system"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "quotum-visibility"}
subjects:
  - {kind: "ServiceAccount", name: "quotum", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if .Values.visibility }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum", rbac.kueue.x-k8s.io/batch-admin: "true"}, name: "quotum-visibility-admin"}
rules:
  - {apiGroups: ["visibility.kueue.x-k8s.io"], resources: ["clusterqueues/pendingworkloads", "localqueues/pendingworkloads"], verbs: ["get"]}
{{- end }}
{{- if .Values.visibility }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum", rbac.kueue.x-k8s.io/batch-user: "true"}, name: "quotum-visibility-user"}
rules:
  - {apiGroups: ["visibility.kueue.x-k8s.io"], resources: ["localqueues/pendingworkloads"], verbs: ["get"]}
{{- end }}
{{- if .Values.agent }}
---
apiVersion: "v1"
kind: "ServiceAccount"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-agent", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if .Values.agent }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-agent"}
rules:
  - {apiGroups: ["mokka.nvidia.com"], resources: ["sgpuinventories", "sgpurackprofiles", "sgpuruntimepolicies"], verbs: ["list", "watch"]}
  - {apiGroups: [""], resources: ["nodes"], verbs: ["list", "watch"]}
{{- end }}
{{- if .Values.agent }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRoleBinding"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-agent"}
roleRef: {apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "quotum-agent"}
subjects:
  - {kind: "ServiceAccount", name: "quotum-agent", namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- if $settings.parts.admission }}
---
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.kueue.x-k8s.io/batch-admin: "true"}}]}
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "kueue-batch-admin-role"}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum", rbac.kueue.x-k8s.io/batch-admin: "true"}, name: "quotum-batch-admin"}
rules:
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["admissionchecks", "clusterqueues", "cohorts", "localqueues", "resourceflavors", "topologies", "workloadpriorityclasses", "workloads"], verbs: ["get", "list", "watch", "create", "update", "patch", "delete"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["clusterqueues/status", "cohorts/status", "localqueues/status", "workloads/status"], verbs: ["get"]}
  - {apiGroups: ["quotum.dev"], resources: ["quotagrants"], verbs: ["get", "list", "watch", "create", "update", "patch", "delete"]}
  - {apiGroups: ["quotum.dev"], resources: ["quotagrants/status"], verbs: ["get"]}
  - {apiGroups: ["quotamanagement.usagemetricscollector.sigs.k8s.io"], resources: ["resourcequotadescriptors"], verbs: ["get", "list", "watch", "create", "update", "patch", "delete"]}
  - {apiGroups: ["batch"], resources: ["jobs"], verbs: ["get", "list", "watch", "create", "update", "patch", "delete"]}
  - {apiGroups: ["batch"], resources: ["jobs/status"], verbs: ["get"]}
{{- end }}
{{- if $settings.parts.admission }}
---
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.kueue.x-k8s.io/batch-user: "true"}}]}
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "kueue-batch-user-role"}
{{- end }}
{{- if $settings.parts.admission }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum", rbac.kueue.x-k8s.io/batch-user: "true"}, name: "quotum-batch-user"}
rules:
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["localqueues", "workloads"], verbs: ["get", "list", "watch"]}
  - {apiGroups: ["kueue.x-k8s.io"], resources: ["localqueues/status", "workloads/status"], verbs: ["get"]}
  - {apiGroups: ["quotamanagement.usagemetricscollector.sigs.k8s.io"], resources: ["resourcequotadescriptors"], verbs: ["get", "list", "watch"]}
  - {apiGroups: ["batch"], resources: ["jobs"], verbs: ["get", "list", "watch", "create", "update", "patch", "delete"]}
  - {apiGroups: ["batch"], resources: ["jobs/status"], verbs: ["get"]}
{{- end }}
{{- if $settings.parts.ledger }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "Role"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-ledger-reader", namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: ["configmaps"], verbs: ["get", "list", "watch"]}
{{- end }}
---
apiVersion: "rbac.authorization.k8s.io/v1"
kind: "ClusterRole"
metadata: {labels: {app.kubernetes.io/name: "quotum"}, name: "quotum-metrics-reader"}
rules:
  - {nonResourceURLs: ["/metrics"], verbs: ["get"]}
