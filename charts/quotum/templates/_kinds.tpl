{{/* Generated from crates/install. To rewrite it: QUOTUM_REWRITE=1 cargo test --workspace --test chart */}}

{{/* The kinds of job that quotum knows, in its order. */}}
{{- define "quotum.knownKinds" -}}
- framework: "batch/job"
  described: false
  group: "batch"
  kind: "job"
  resources: "jobs"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: ["batch"], resources: ["jobs"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["batch"], resources: ["jobs/status"], verbs: ["patch"]}
    - {apiGroups: ["batch"], resources: ["jobs/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["batch"], resources: ["jobs"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["batch"], resources: ["jobs/status"], verbs: ["patch"]}
    - {apiGroups: ["batch"], resources: ["jobs/finalizers"], verbs: ["update"]}
- framework: "pod"
  described: false
  group: ""
  kind: "pod"
  resources: "pods"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: [""], resources: ["pods"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: [""], resources: ["pods/status"], verbs: ["patch"]}
    - {apiGroups: [""], resources: ["pods/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: [""], resources: ["pods"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: [""], resources: ["pods/status"], verbs: ["patch"]}
    - {apiGroups: [""], resources: ["pods/finalizers"], verbs: ["update"]}
- framework: "jobset.x-k8s.io/jobset"
  described: true
  group: "jobset.x-k8s.io"
  kind: "jobset"
  resources: "jobsets"
  serving: false
  version: "v1alpha2"
  rules:
    - {apiGroups: ["jobset.x-k8s.io"], resources: ["jobsets"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["jobset.x-k8s.io"], resources: ["jobsets/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["jobset.x-k8s.io"], resources: ["jobsets"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["jobset.x-k8s.io"], resources: ["jobsets/finalizers"], verbs: ["update"]}
- framework: "kubeflow.org/pytorchjob"
  described: true
  group: "kubeflow.org"
  kind: "pytorchjob"
  resources: "pytorchjobs"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: ["kubeflow.org"], resources: ["pytorchjobs"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["kubeflow.org"], resources: ["pytorchjobs/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["kubeflow.org"], resources: ["pytorchjobs"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["kubeflow.org"], resources: ["pytorchjobs/finalizers"], verbs: ["update"]}
- framework: "kubeflow.org/tfjob"
  described: true
  group: "kubeflow.org"
  kind: "tfjob"
  resources: "tfjobs"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: ["kubeflow.org"], resources: ["tfjobs"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["kubeflow.org"], resources: ["tfjobs/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["kubeflow.org"], resources: ["tfjobs"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["kubeflow.org"], resources: ["tfjobs/finalizers"], verbs: ["update"]}
- framework: "kubeflow.org/xgboostjob"
  described: true
  group: "kubeflow.org"
  kind: "xgboostjob"
  resources: "xgboostjobs"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: ["kubeflow.org"], resources: ["xgboostjobs"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["kubeflow.org"], resources: ["xgboostjobs/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["kubeflow.org"], resources: ["xgboostjobs"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["kubeflow.org"], resources: ["xgboostjobs/finalizers"], verbs: ["update"]}
- framework: "kubeflow.org/paddlejob"
  described: true
  group: "kubeflow.org"
  kind: "paddlejob"
  resources: "paddlejobs"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: ["kubeflow.org"], resources: ["paddlejobs"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["kubeflow.org"], resources: ["paddlejobs/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["kubeflow.org"], resources: ["paddlejobs"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["kubeflow.org"], resources: ["paddlejobs/finalizers"], verbs: ["update"]}
- framework: "kubeflow.org/jaxjob"
  described: true
  group: "kubeflow.org"
  kind: "jaxjob"
  resources: "jaxjobs"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: ["kubeflow.org"], resources: ["jaxjobs"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["kubeflow.org"], resources: ["jaxjobs/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["kubeflow.org"], resources: ["jaxjobs"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["kubeflow.org"], resources: ["jaxjobs/finalizers"], verbs: ["update"]}
- framework: "kubeflow.org/mpijob"
  described: true
  group: "kubeflow.org"
  kind: "mpijob"
  resources: "mpijobs"
  serving: false
  version: "v2beta1"
  rules:
    - {apiGroups: ["kubeflow.org"], resources: ["mpijobs"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["kubeflow.org"], resources: ["mpijobs/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["kubeflow.org"], resources: ["mpijobs"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["kubeflow.org"], resources: ["mpijobs/finalizers"], verbs: ["update"]}
- framework: "ray.io/raycluster"
  described: true
  group: "ray.io"
  kind: "raycluster"
  resources: "rayclusters"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: ["ray.io"], resources: ["rayclusters"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["ray.io"], resources: ["rayclusters/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["ray.io"], resources: ["rayclusters"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["ray.io"], resources: ["rayclusters/finalizers"], verbs: ["update"]}
- framework: "ray.io/rayjob"
  described: true
  group: "ray.io"
  kind: "rayjob"
  resources: "rayjobs"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: ["ray.io"], resources: ["rayjobs"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["ray.io"], resources: ["rayjobs/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["ray.io"], resources: ["rayjobs"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["ray.io"], resources: ["rayjobs/finalizers"], verbs: ["update"]}
- framework: "deployment"
  described: true
  group: "apps"
  kind: "deployment"
  resources: "deployments"
  serving: true
  version: "v1"
  rules:
    - {apiGroups: ["apps"], resources: ["deployments"], verbs: ["list", "watch"]}
    - {apiGroups: ["apps"], resources: ["deployments/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["apps"], resources: ["deployments"], verbs: ["list", "watch"]}
    - {apiGroups: ["apps"], resources: ["deployments/finalizers"], verbs: ["update"]}
- framework: "statefulset"
  described: true
  group: "apps"
  kind: "statefulset"
  resources: "statefulsets"
  serving: true
  version: "v1"
  rules:
    - {apiGroups: ["apps"], resources: ["statefulsets"], verbs: ["list", "watch"]}
    - {apiGroups: ["apps"], resources: ["statefulsets/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["apps"], resources: ["statefulsets"], verbs: ["list", "watch"]}
    - {apiGroups: ["apps"], resources: ["statefulsets/finalizers"], verbs: ["update"]}
- framework: "leaderworkerset.x-k8s.io/leaderworkerset"
  described: true
  group: "leaderworkerset.x-k8s.io"
  kind: "leaderworkerset"
  resources: "leaderworkersets"
  serving: true
  version: "v1"
  rules:
    - {apiGroups: ["leaderworkerset.x-k8s.io"], resources: ["leaderworkersets"], verbs: ["list", "watch"]}
    - {apiGroups: ["leaderworkerset.x-k8s.io"], resources: ["leaderworkersets/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["leaderworkerset.x-k8s.io"], resources: ["leaderworkersets"], verbs: ["list", "watch"]}
    - {apiGroups: ["leaderworkerset.x-k8s.io"], resources: ["leaderworkersets/finalizers"], verbs: ["update"]}
- framework: "trainer.kubeflow.org/trainjob"
  described: true
  group: "trainer.kubeflow.org"
  kind: "trainjob"
  resources: "trainjobs"
  serving: false
  version: "v1alpha1"
  rules:
    - {apiGroups: ["trainer.kubeflow.org"], resources: ["trainjobs"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["trainer.kubeflow.org"], resources: ["trainjobs/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["trainer.kubeflow.org"], resources: ["trainjobs"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["trainer.kubeflow.org"], resources: ["trainjobs/finalizers"], verbs: ["update"]}
- framework: "ray.io/rayservice"
  described: true
  group: "ray.io"
  kind: "rayservice"
  resources: "rayservices"
  serving: false
  version: "v1"
  rules:
    - {apiGroups: ["ray.io"], resources: ["rayservices"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["ray.io"], resources: ["rayservices/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["ray.io"], resources: ["rayservices"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["ray.io"], resources: ["rayservices/finalizers"], verbs: ["update"]}
- framework: "workload.codeflare.dev/appwrapper"
  described: true
  group: "workload.codeflare.dev"
  kind: "appwrapper"
  resources: "appwrappers"
  serving: false
  version: "v1beta2"
  rules:
    - {apiGroups: ["workload.codeflare.dev"], resources: ["appwrappers"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["workload.codeflare.dev"], resources: ["appwrappers/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["workload.codeflare.dev"], resources: ["appwrappers"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["workload.codeflare.dev"], resources: ["appwrappers/finalizers"], verbs: ["update"]}
- framework: "sparkoperator.k8s.io/sparkapplication"
  described: true
  group: "sparkoperator.k8s.io"
  kind: "sparkapplication"
  resources: "sparkapplications"
  serving: false
  version: "v1beta2"
  rules:
    - {apiGroups: ["sparkoperator.k8s.io"], resources: ["sparkapplications"], verbs: ["list", "watch", "patch"]}
    - {apiGroups: ["sparkoperator.k8s.io"], resources: ["sparkapplications/finalizers"], verbs: ["update"]}
  rulesIfDeleting:
    - {apiGroups: ["sparkoperator.k8s.io"], resources: ["sparkapplications"], verbs: ["list", "watch", "patch", "delete"]}
    - {apiGroups: ["sparkoperator.k8s.io"], resources: ["sparkapplications/finalizers"], verbs: ["update"]}
{{- end }}

{{/* The rules for a kind of the user's own. Takes its group and resources. */}}
{{- define "quotum.rulesOfUserKind" -}}
rules:
  - {apiGroups: [{{ quote .group }}], resources: [{{ quote .resources }}], verbs: ["list", "watch", "patch"]}
  - {apiGroups: [{{ quote .group }}], resources: ["{{ .resources }}/finalizers"], verbs: ["update"]}
rulesIfDeleting:
  - {apiGroups: [{{ quote .group }}], resources: [{{ quote .resources }}], verbs: ["list", "watch", "patch", "delete"]}
  - {apiGroups: [{{ quote .group }}], resources: ["{{ .resources }}/finalizers"], verbs: ["update"]}
{{- end }}

{{/* The kinds that make pods and are never queued, each as group/resource. */}}
{{- define "quotum.kindsNeverQueued" -}}
- "/replicationcontrollers"
- "apps/daemonsets"
- "apps/replicasets"
- "batch/cronjobs"
{{- end }}
