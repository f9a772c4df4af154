{{/* The kinds of job that the configuration turns on, in the order in which quotum lists them. */}}
{{- define "quotum.jobKinds" -}}
{{- $config := fromYaml .Values.config }}
{{- $on := ($config.integrations).frameworks | default (list "batch/job") }}
{{- $described := list }}
{{- $gatesPods := false }}
{{- range list
  (list "jobset.x-k8s.io/jobset" "jobset.x-k8s.io/v1alpha2" "JobSet" false)
  (list "kubeflow.org/pytorchjob" "kubeflow.org/v1" "PyTorchJob" false)
  (list "kubeflow.org/tfjob" "kubeflow.org/v1" "TFJob" false)
  (list "kubeflow.org/xgboostjob" "kubeflow.org/v1" "XGBoostJob" false)
  (list "kubeflow.org/paddlejob" "kubeflow.org/v1" "PaddleJob" false)
  (list "kubeflow.org/jaxjob" "kubeflow.org/v1" "JAXJob" false)
  (list "kubeflow.org/mpijob" "kubeflow.org/v2beta1" "MPIJob" false)
  (list "ray.io/raycluster" "ray.io/v1" "RayCluster" false)
  (list "ray.io/rayjob" "ray.io/v1" "RayJob" false)
  (list "deployment" "apps/v1" "Deployment" true)
  (list "statefulset" "apps/v1" "StatefulSet" true)
  (list "leaderworkerset.x-k8s.io/leaderworkerset" "leaderworkerset.x-k8s.io/v1" "LeaderWorkerSet" true)
  (list "trainer.kubeflow.org/trainjob" "trainer.kubeflow.org/v1alpha1" "TrainJob" false)
  (list "ray.io/rayservice" "ray.io/v1" "RayService" false)
  (list "workload.codeflare.dev/appwrapper" "workload.codeflare.dev/v1beta2" "AppWrapper" false)
  (list "sparkoperator.k8s.io/sparkapplication" "sparkoperator.k8s.io/v1beta2" "SparkApplication" false)
}}
{{- if has (first .) $on }}
{{- $plural := printf "%ss" (lower (index . 2)) }}
{{- $described = append $described (dict "apiVersion" (index . 1) "kind" (index . 2) "plural" $plural "serving" (last .)) }}
{{- $gatesPods = or $gatesPods (last .) }}
{{- end }}
{{- end }}
{{- if has "batch/job" $on }}
- {isJob: true, queued: true, serving: false, group: batch, version: v1, kind: job, resources: jobs}
{{- end }}
{{- if or $gatesPods (has "pod" $on) }}
- {isJob: true, queued: {{ has "pod" $on }}, serving: false, group: "", version: v1, kind: pod, resources: pods}
{{- end }}
{{- range concat $described (($config.quotum).jobKinds | default list) }}
- isJob: true
  queued: true
  described: true
  serving: {{ .serving | default false }}
  group: {{ splitList "/" .apiVersion | first | quote }}
  version: {{ splitList "/" .apiVersion | last | quote }}
  kind: {{ lower .kind | quote }}
  resources: {{ quote .plural }}
{{- end }}
{{- end }}
