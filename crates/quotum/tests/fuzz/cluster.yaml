apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: hosts}
spec: {levels: [{nodeLabel: kubernetes.io/hostname}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: t4}
spec: {nodeLabels: {pool: t4}, topologyName: hosts}
---
apiVersion: v1
kind: Node
metadata: {name: a, labels: {pool: t4, kubernetes.io/hostname: a}}
status: {allocatable: {cpu: "32", pods: "110", nvidia.com/gpu: "8"}}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: main}
spec:
  cohort: all
  namespaceSelector: {}
  fairSharing: {weight: "2"}
  preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: t4, resources: [{name: nvidia.com/gpu, nominalQuota: "8", borrowingLimit: "4"}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: default}
spec: {clusterQueue: main}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: default
  labels: {kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/max-exec-time-seconds: "600"}
  annotations: {quotum.dev/runs-for: 5m, kueue.x-k8s.io/job-min-parallelism: "1"}
spec:
  parallelism: 3
  completions: 3
  template:
    metadata: {annotations: {kueue.x-k8s.io/podset-preferred-topology: kubernetes.io/hostname}}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: "2"}}}]
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: Workload
metadata: {name: urgent, namespace: default, annotations: {quotum.dev/at: 1m, quotum.dev/runs-for: 30s}}
spec:
  queueName: main
  priority: 100
  maximumExecutionTimeSeconds: 60
  podSets:
    - name: main
      count: 2
      minCount: 1
      template: {spec: {containers: [{name: main, resources: {requests: {nvidia.com/gpu: "4"}}}]}}
---
apiVersion: v1
kind: Pod
metadata:
  name: member
  namespace: default
  labels: {kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/pod-group-name: group}
  annotations: {kueue.x-k8s.io/pod-group-total-count: "1"}
spec:
  containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: "1"}}}]
