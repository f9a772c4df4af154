{{- $settings := include "quotum.settings" . | fromYaml }}
{{- $job := dict "root" . "group" "batch" "version" "v1" "kind" "job" "resources" "jobs" }}
{{- $kueue := dict "root" . "group" "kueue.x-k8s.io" "version" "v1beta2" }}
{{- $mutated := dict "clusterqueue" "clusterqueues" "resourceflavor" "resourceflavors" }}
{{- $validated := dict
  "admissioncheck" "admissionchecks"
  "clusterqueue" "clusterqueues"
  "cohort" "cohorts"
  "localqueue" "localqueues"
  "resourceflavor" "resourceflavors"
  "topology" "topologies"
  "workload" "workloads, workloads/status"
}}
{{- range $action, $kinds := dict "mutate" $mutated "validate" $validated }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ eq $action "mutate" | ternary "Mutating" "Validating" }}WebhookConfiguration
metadata:
  name: quotum
  labels: {{ include "quotum.labels" $ }}
webhooks:
  {{- if $settings.managesJobs }}
  - {{ include "quotum.webhook" (merge (dict "action" $action) $job) | indent 4 | trim }}
  {{- end }}
  {{- range $kind, $resources := $kinds }}
  {{- $hook := merge (dict "action" $action "kind" $kind "resources" $resources) $kueue }}
  - {{ include "quotum.webhook" $hook | indent 4 | trim }}
  {{- end }}
{{- end }}
