{{- define "quotum.labels" -}}
{app.kubernetes.io/name: quotum}
{{- end }}

{{/* Which parts are chosen, as YAML. The value is a list, or names with commas between them. */}}
{{- define "quotum.parts" -}}
{{- $known := list "admission" "gpu-quota" "bootstrap" "rightsizing" "ledger" "fleet" }}
{{- $given := join "," .Values.parts | nospace | splitList "," | compact }}
{{- $choices := printf "The parts are %s" (join ", " $known) }}
{{- if not $given }}
{{- fail (printf "name at least one part. %s" $choices) }}
{{- end }}
{{- range $given }}
{{- if not (has . $known) }}
{{- fail (printf "`%s` is not a part. %s" . $choices) }}
{{- end }}
{{- if and (has . (list "gpu-quota" "bootstrap")) (not (has "admission" $given)) }}
{{- fail (printf "the part %s needs the part admission" .) }}
{{- end }}
{{- end }}
{{- range $value, $part := dict "visibility" "admission" "agent" "fleet" }}
{{- if and (get $.Values $value) (not (has $part $given)) }}
{{- fail (printf "%s needs the part %s" $value $part) }}
{{- end }}
{{- end }}
{{- $chosen := list }}
{{- range $known }}
{{- if has . $given }}
{{- $chosen = append $chosen . }}
{{- end }}
{{ replace "-q" "Q" . }}: {{ has . $given }}
{{- end }}
list: {{ join "," $chosen }}
all: {{ eq (len $chosen) (len $known) }}
haveWebhooks: {{ or (has "admission" $given) (has "ledger" $given) }}
{{- end }}

{{/* What the templates need from the Configuration, with its defaults, as YAML. */}}
{{- define "quotum.settings" -}}
{{- $config := fromYaml .Values.config }}
{{- if ne ($config.kind | default "") "Configuration" }}
{{- fail (printf "config is not a Configuration. %s" ($config.Error | default "")) }}
{{- end }}
{{- if ne ($config.namespace | default .Release.Namespace) .Release.Namespace }}
{{- fail (printf "the namespace is %s, but config says %s" .Release.Namespace $config.namespace) }}
{{- end }}
{{- if and .Values.visibility (not (dig "VisibilityOnDemand" true ($config.featureGates | default dict))) }}
{{- fail "visibility needs the feature gate VisibilityOnDemand" }}
{{- end }}
{{- $webhook := $config.webhook | default dict }}
{{- $health := $config.health | default dict }}
{{- $election := $config.leaderElection | default dict }}
parts: {{ include "quotum.parts" . | fromYaml | toJson }}
webhookPort: {{ $webhook.port | default 9443 }}
healthPort: {{ $health.healthProbeBindAddress | default ":8081" | splitList ":" | last }}
metricsPort: {{ ($config.metrics).bindAddress | default ":8443" | splitList ":" | last }}
visibilityPort: {{ ($config.visibilityServer).bindPort | default 8082 }}
livenessPath: {{ $health.livenessEndpointName | default "/healthz" | quote }}
readinessPath: {{ $health.readinessEndpointName | default "/readyz" | trimSuffix "/" | printf "%s/webhooks" | quote }}
makesCertificates: {{ dig "enable" true ($config.internalCertManagement | default dict) }}
certDir: {{ $webhook.certDir | default "/tmp/k8s-webhook-server/serving-certs" | quote }}
leaseName: {{ $election.resourceName | default "c1f6bfd2.kueue.x-k8s.io" | quote }}
leaseNamespace: {{ $election.resourceNamespace | default .Release.Namespace | quote }}
deletesJobs: {{ hasKey (($config.objectRetentionPolicies).workloads | default dict) "afterDeactivatedByKueue" }}
managesUnlabelledJobs: {{ $config.manageJobsWithoutQueueName | default false }}
managedNamespaces:
{{- with $config.managedJobsNamespaceSelector }} {{ toJson . }}
{{- else }}
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, {{ quote .Release.Namespace }}]
{{- end }}
{{- end }}

{{/* A webhook's rules for creations and updates. Takes a list of group/resource. */}}
{{- define "quotum.rules" -}}
{{- range . }}
- apiGroups: [{{ splitList "/" . | first | quote }}]
  apiVersions: ["*"]
  operations: [CREATE, UPDATE]
  resources: [{{ splitList "/" . | last }}]
{{- end }}
{{- end }}

{{/*
One admission webhook. Takes the root, the action, and the kind's group, version, name and resources.
One that does not go by the queue label also takes a prefix for its name, a policy, and any annotation that it goes by.
*/}}
{{- define "quotum.webhook" -}}
{{- $settings := include "quotum.settings" .root | fromYaml -}}
name: {{ .prefix | default .action }}-{{ .kind }}{{ if .described }}.{{ .group }}{{ end }}.quotum.dev
admissionReviewVersions: [v1]
clientConfig:
  service:
    namespace: {{ quote .root.Release.Namespace }}
    name: quotum-webhook
    port: 443
    path: /{{ .action }}-{{ replace "." "-" .group }}-{{ .version }}-{{ .kind }}
failurePolicy: {{ .policy | default "Fail" }}
{{- if .prefix }}
timeoutSeconds: 2
{{- end }}
sideEffects: None
matchPolicy: Equivalent
rules:
  - apiGroups: [{{ quote .group }}]
    apiVersions: [{{ .version }}]
    operations: {{ if or (eq .action "validate") (and .serving (not .prefix)) }}[CREATE, UPDATE]{{ else }}[CREATE]{{ end }}
    resources: [{{ .resources }}]
matchConditions:
  - name: not-from-quotum
    expression: request.userInfo.username != 'system:serviceaccount:{{ .root.Release.Namespace }}:quotum'
{{- with .annotation }}
  - name: is-of-a-job
    expression: "'{{ . }}' in object.metadata.?annotations.orValue({})"
{{- end }}
{{- if .isJob }}
namespaceSelector: {{ toJson $settings.managedNamespaces }}
{{- if not (or $settings.managesUnlabelledJobs .annotation) }}
objectSelector:
  matchExpressions: [{key: kueue.x-k8s.io/queue-name, operator: {{ empty .prefix | ternary "Exists" "DoesNotExist" }}}]
{{- end }}
{{- end }}
{{- end }}
