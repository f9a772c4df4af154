# The chart holds no CRDs. Install them with `quotum manifests --crds`.

# The controller's image. Empty means quotum:VERSION.
image: ""
imagePullSecrets: []

# A Kueue Configuration, as text: --set-file config=config.yaml
config: |
  apiVersion: config.kueue.x-k8s.io/v1beta2
  kind: Configuration

# The parts to install. Beside a running Kueue: --set parts=ledger
parts: [admission, gpu-quota, bootstrap, rightsizing, ledger, fleet]

replicas: 2

# Serves the API of pending workloads. While no replica runs, it stalls namespace deletion.
visibility: false

# Runs the agent, which shows simulated GPUs to NVML and to Prometheus. It mounts a host folder.
agent: false

# No CPU limit: throttling would delay the renewal of the lease.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

nodeSelector: {}
tolerations: []
priorityClassName: ""
