{{- $settings := include "quotum.settings" . | fromYaml }}
{{- $jobs := include "quotum.jobKinds" . | fromYamlArray }}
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
  {{- range $jobs }}
  - {{ include "quotum.webhook" (merge (dict "action" $action "root" $) .) | indent 4 | trim }}
  {{- end }}
  {{- range $kind, $resources := $kinds }}
  {{- $hook := merge (dict "action" $action "kind" $kind "resources" $resources) $kueue }}
  - {{ include "quotum.webhook" $hook | indent 4 | trim }}
  {{- end }}
  {{- range $jobs }}
  {{- if and .queued (eq $action "mutate") (not $settings.managesUnlabelledJobs) }}
  - {{ include "quotum.webhook" (merge (dict "action" $action "root" $ "forDefaultQueue" true) .) | indent 4 | trim }}
  {{- end }}
  {{- end }}
{{- end }}
