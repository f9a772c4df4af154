# Three teams share 64 H100s and 16 L40Ss. Each has a ClusterQueue, which holds its quota, and a
# LocalQueue in its namespace, to which it submits jobs.
#
# Things to try, simulating again after each:
#   1. Set product's reclaimWithinCohort to Never. Research loses less work, and product waits.
#   2. Set research's borrowingLimit to 0. GPUs idle at night, and research waits for days.
#   3. Raise evals' borrowingLimit for h100 to 24, and the job that never starts does.

# Research trains for hours at a time and always has more to run, so it borrows.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  cohortName: company
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: research}
  preemption:
    withinClusterQueue: LowerPriority # real training displaces the team's own sweeps
    reclaimWithinCohort: Any
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources:
            - name: nvidia.com/gpu
              nominalQuota: 24
              borrowingLimit: 40
---
# Product fine-tunes during office hours. At night its GPUs are lent, and each morning it takes
# them back.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: product
spec:
  cohortName: company
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: product}
  preemption:
    withinClusterQueue: LowerPriority
    reclaimWithinCohort: Any # evict borrowers, whatever their priority
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources:
            - name: nvidia.com/gpu
              nominalQuota: 32
              lendingLimit: 28 # four are never lent, so a small job evicts nobody
---
# Evals runs many short jobs. It tries its own L40Ss first, and then H100s that nobody is using.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: evals
spec:
  cohortName: company
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: evals}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: l40s
          resources:
            - name: nvidia.com/gpu
              nominalQuota: 16
        - name: h100
          resources:
            - name: nvidia.com/gpu
              nominalQuota: 0
              borrowingLimit: 8
---
apiVersion: v1
kind: Namespace
metadata: {name: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: research}
spec: {clusterQueue: research}
---
apiVersion: v1
kind: Namespace
metadata: {name: product}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: product}
spec: {clusterQueue: product}
---
apiVersion: v1
kind: Namespace
metadata: {name: evals}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: evals}
spec: {clusterQueue: evals}
