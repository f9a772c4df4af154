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
{{- $recordsCreators := and $settings.parts.ledger (eq $action "mutate") }}
{{- if or $settings.parts.admission $recordsCreators }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ eq $action "mutate" | ternary "Mutating" "Validating" }}WebhookConfiguration
metadata:
  name: quotum
  labels: {{ include "quotum.labels" $ }}
webhooks:
  {{- if $settings.parts.admission }}
  {{- range $jobs }}
  - {{ include "quotum.webhook" (merge (dict "action" $action "root" $) .) | indent 4 | trim }}
  {{- end }}
  {{- range $kind, $resources := $kinds }}
  {{- $hook := merge (dict "action" $action "kind" $kind "resources" $resources) $kueue }}
  - {{ include "quotum.webhook" $hook | indent 4 | trim }}
  {{- end }}
  {{- if eq $action "mutate" }}
  {{- $hasServers := false }}
  {{- $queuesPods := false }}
  {{- range $jobs }}
  {{- $hasServers = or $hasServers .serving }}
  {{- $queuesPods = or $queuesPods (and .queued (eq .kind "pod") (not .described)) }}
  {{- if and .queued (not $settings.managesUnlabelledJobs) }}
  - {{ include "quotum.webhook" (merge (dict "action" $action "root" $ "prefix" "default" "policy" "Ignore") .) | indent 4 | trim }}
  {{- end }}
  {{- end }}
  {{- $pod := dict "action" $action "root" $ "isJob" true "group" "" "version" "v1" "kind" "pod" "resources" "pods" }}
  {{- if and $hasServers (not $settings.managesUnlabelledJobs) }}
  {{- $hook := dict "prefix" "server" "annotation" "kueue.x-k8s.io/pod-suspending-parent" }}
  - {{ include "quotum.webhook" (merge $hook $pod) | indent 4 | trim }}
  {{- end }}
  {{- if not $queuesPods }}
  {{- $hook := dict "prefix" "job" "annotation" "kueue.x-k8s.io/workload" "policy" "Ignore" }}
  - {{ include "quotum.webhook" (merge $hook $pod) | indent 4 | trim }}
  {{- end }}
  {{- end }}
  {{- if $settings.parts.gpuQuota }}
  - name: gpu-quota.quotum.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: quotum-webhook, port: 443, path: /gpu-quota/{{ $action }}}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    matchPolicy: Equivalent
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: {{ eq $action "mutate" | ternary "[CREATE]" "[CREATE, UPDATE]" }}
        resources: [pods]
    namespaceSelector:
      matchLabels: {quotum.dev/has-gpu-quota: "true"}
    matchConditions:
      - name: not-from-quotum
        expression: request.userInfo.username != 'system:serviceaccount:{{ $.Release.Namespace }}:quotum'
      - name: asks-for-gpus
        expression: >-
          [object, oldObject].exists(pod, pod != null &&
          (pod.metadata.?labels[?'tensor-fusion.ai/enabled'].orValue('') == 'true' ||
          pod.metadata.?labels[?'tensor-fusion.ai/component'].orValue('') == 'worker' ||
          (pod.spec.containers + pod.spec.?initContainers.orValue([])).exists(it,
          it.?resources.?limits.orValue({}).exists(name, name.startsWith('nvidia.com/mig-') ||
          name in ['nvidia.com/gpu', 'nvidia.com/gpu.shared', 'amd.com/gpu']))))
      {{- if eq $action "validate" }}
      - name: passes-no-gate
        expression: >-
          oldObject == null ?
          object.metadata.?labels.orValue({}).exists(key, key.startsWith('tensor-fusion.ai/')) ||
          !object.spec.?schedulingGates.orValue([]).exists(it, it.name == 'quotum.dev/gpu-quota') :
          [object, oldObject].exists(pod,
          pod.spec.?schedulingGates.orValue([]).exists(it, it.name == 'quotum.dev/gpu-quota' &&
          !(it in object.spec.?schedulingGates.orValue([]))) ||
          pod.metadata.?labels.orValue({}).exists(key, key in ['tensor-fusion.ai/enabled', 'tensor-fusion.ai/component'] &&
          object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]) ||
          pod.metadata.?annotations.orValue({}).exists(key, key.startsWith('tensor-fusion.ai/') &&
          object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))
      {{- end }}
  {{- end }}
  {{- if eq $action "validate" }}
  {{- if $settings.parts.bootstrap }}
  - name: queue-name.quotum.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: quotum-webhook, port: 443, path: /validate-kueue}
    failurePolicy: Fail
    sideEffects: None
    rules:
      {{- include "quotum.rules" (list
        "/pods" "apps/deployments" "apps/statefulsets" "batch/jobs" "kubeflow.org/notebooks" "kubeflow.org/pytorchjobs"
        "ray.io/rayclusters" "ray.io/rayjobs" "serving.kserve.io/inferenceservices"
      ) | indent 6 }}
    namespaceSelector:
      matchLabels: {kueue.openshift.io/managed: "true"}
      matchExpressions: [{key: kueue-managed, operator: NotIn, values: ["false"]}]
    matchConditions:
      - name: names-no-queue
        expression: >-
          object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '' &&
          (oldObject == null || oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '') &&
          !has(object.metadata.deletionTimestamp) &&
          !object.metadata.?ownerReferences.orValue([]).exists(it,
          it.?controller.orValue(false) && it.kind != 'CronJob')
  {{- end }}
  - name: started-pod.quotum.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: quotum-webhook, port: 443, path: /validate-started-pod}
    failurePolicy: Fail
    sideEffects: None
    matchPolicy: Equivalent
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/resize]
    matchConditions:
      - name: not-from-quotum
        expression: request.userInfo.username != 'system:serviceaccount:{{ $.Release.Namespace }}:quotum'
      {{- $differs := "object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]" }}
      {{- $labels := list "kueue.x-k8s.io/podset" "tensor-fusion.ai/enabled" "tensor-fusion.ai/component" }}
      {{- $always := printf "request.?subResource.orValue('') == 'resize' || %s.exists(key, %s)"
        (toJson $labels) (replace "annotations" "labels" $differs) }}
      {{- $asking := list }}
      {{- range list "tflops-request" "tflops-limit" "vram-request" "vram-limit" "compute-percent-request" "compute-percent-limit"
        "gpu-count" "gpu-indices" "gpu-model" "dedicated-gpu" "isolation" "partition-id" "workload-profile" }}
      {{- $asking = append $asking (print "tensor-fusion.ai/" .) }}
      {{- end }}
      {{- /* A runtime changes the six amounts and adds the partition after a start. */}}
      {{- $fixedAtStart := without (slice $asking 6) "tensor-fusion.ai/partition-id" }}
      - name: changes-its-charge
        expression: >-
          oldObject.spec.?schedulingGates.orValue([]).exists(it, it.name == 'kueue.x-k8s.io/admission') ?
          {{ $always }} ||
          !object.spec.?schedulingGates.orValue([]).exists(it, it.name == 'kueue.x-k8s.io/admission') ||
          {{ toJson $asking }}.exists(key, {{ $differs }}) :
          'kueue.x-k8s.io/podset' in oldObject.metadata.?labels.orValue({}) && ({{ $always }} ||
          {{ toJson $fixedAtStart }}.exists(key, {{ $differs }}) ||
          [object, oldObject].exists(pod,
          pod.metadata.?annotations.orValue({}).exists(key, key.startsWith('kueue.x-k8s.io/') && {{ $differs }})))
  - name: ignored-label.quotum.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: quotum-webhook, port: 443, path: /validate-queue-label}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    rules:
      {{- $never := include "quotum.kindsNeverQueued" $ | fromYamlArray }}
      {{- include "quotum.rules" (concat (include "quotum.kindsTurnedOff" $ | fromYamlArray) $never) | indent 6 }}
    objectSelector:
      matchExpressions: [{key: kueue.x-k8s.io/queue-name, operator: Exists}]
    matchConditions:
      - name: has-no-owner
        expression: "!has(object.metadata.ownerReferences)"
  {{- end }}
  {{- end }}
  {{- if $recordsCreators }}
  {{- include "quotum.createdByHooks" $ | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}
