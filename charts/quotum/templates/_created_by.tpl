{{/* The two webhooks that record who created a job. */}}
{{- define "quotum.createdByHooks" -}}
{{- $resources := list "/pods" "batch/jobs" "batch/cronjobs" }}
{{- range include "quotum.jobKinds" . | fromYamlArray }}
{{- if .described }}
{{- $resources = append $resources (printf "%s/%s" .group .resources) }}
{{- end }}
{{- end }}
{{- $new := "object.?metadata.?annotations[?'quotum.dev/created-by']" }}
{{- $old := "oldObject.?metadata.?annotations[?'quotum.dev/created-by']" }}
{{- range $hook := list "given" "missing" }}
- name: {{ $hook }}-creator.quotum.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: {{ quote $.Release.Namespace }}, name: quotum-webhook, port: 443, path: /created-by}
  sideEffects: None
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote $.Release.Namespace }}]}
  rules:
    {{- range $resources }}
    - apiGroups: [{{ splitList "/" . | first | quote }}]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [{{ base . }}, {{ base . }}/status]
    {{- end }}
  {{- if eq $hook "given" }}
    - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [bindings, pods/binding]}
  failurePolicy: Fail
  matchConditions:
    - name: is-new
      expression: >-
        {{ $new }}.hasValue() && (oldObject == null || {{ $new }} != {{ $old }})
  {{- else }}
  failurePolicy: Ignore
  timeoutSeconds: 2
  matchConditions:
    - name: is-missing
      expression: >-
        !{{ $new }}.hasValue() && (oldObject == null ?
        !(object.?metadata.?ownerReferences.orValue([]).exists(it, it.?controller.orValue(false)) &&
        (request.userInfo.username == 'system:kube-controller-manager' ||
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        !request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':'))) :
        {{ $old }}.hasValue())
  {{- end }}
{{- end }}
{{- end }}
