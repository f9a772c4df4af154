{{/* The kinds that the configuration turns off, each as group/resource. */}}
{{- define "quotum.kindsTurnedOff" -}}
{{- $listed := ((fromYaml .Values.config).integrations).frameworks }}
{{- range include "quotum.knownKinds" . | fromYamlArray }}
{{- if and $listed (not (has .framework $listed)) }}
- {{ .group }}/{{ .resources }}
{{- end }}
{{- end }}
{{- end }}

{{/* The kinds that the configuration turns on. Those that gate their pods bring Pod with them. */}}
{{- define "quotum.jobKinds" -}}
{{- $config := fromYaml .Values.config }}
{{- $listed := ($config.integrations).frameworks }}
{{- $known := include "quotum.knownKinds" . | fromYamlArray }}
{{- $gatesPods := false }}
{{- range $known }}
{{- $_ := set . "queued" (or (not $listed) (has .framework $listed)) }}
{{- $gatesPods = or $gatesPods (and .queued .serving) }}
{{- end }}
{{- range $known }}
{{- if or .queued (and $gatesPods (eq .framework "pod")) }}
- {{ set . "isJob" true | toJson }}
{{- end }}
{{- end }}
{{- range ($config.quotum).jobKinds }}
{{- $groupAndVersion := splitList "/" .apiVersion }}
{{- $kind := dict "group" (first $groupAndVersion) "version" (last $groupAndVersion) "kind" (lower .kind) "resources" .plural }}
{{- $flags := dict "isJob" true "queued" true "described" true "serving" false }}
- {{ include "quotum.rulesOfUserKind" $kind | fromYaml | merge $flags $kind | toJson }}
{{- end }}
{{- end }}

{{/* The rules of the role quotum-jobs. */}}
{{- define "quotum.jobRules" -}}
{{- $settings := include "quotum.settings" . | fromYaml }}
{{- range include "quotum.jobKinds" . | fromYamlArray }}
{{- range $settings.deletesJobs | ternary .rulesIfDeleting .rules }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The rules of the role quotum-ledger-jobs. */}}
{{- define "quotum.ledgerJobRules" -}}
{{- range include "quotum.jobKinds" . | fromYamlArray }}
- {apiGroups: [{{ quote .group }}], resources: [{{ quote .resources }}], verbs: [list, watch]}
{{- end }}
{{- end }}
