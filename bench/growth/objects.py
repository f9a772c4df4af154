"""The manifests that the shapes are made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tests.harness.objects import GPU, KUEUE, Object, manifest

RACK, HOSTNAME = "example.com/rack", "kubernetes.io/hostname"
CONFIGURATION = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
STRATEGIES = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
FAIR_SHARING: Object = CONFIGURATION | {"fairSharing": {"preemptionStrategies": STRATEGIES}}
PREEMPTION = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}

Amounts = Mapping[str, int | str]


def flavor(name: str = "f", **spec: Any) -> Object:
    return manifest(KUEUE, "ResourceFlavor", name, spec=spec)


def cohort(name: str, parent: str | None) -> Object:
    return manifest(KUEUE, "Cohort", name, spec={"parentName": parent} if parent else {})


def cluster_queue(
    name: str, quota: Amounts, flavors: Sequence[str] = ("f",), **spec: Any
) -> Object:
    """With the same quota in each flavor."""
    resources = [{"name": it, "nominalQuota": amount} for it, amount in quota.items()]
    offers = [{"name": it, "resources": resources} for it in flavors]
    groups = [{"coveredResources": list(quota), "flavors": offers}]
    spec |= {"namespaceSelector": {}, "resourceGroups": groups}
    return manifest(KUEUE, "ClusterQueue", name, spec=spec)


def local_queue(name: str, namespace: str = "default") -> Object:
    return manifest(KUEUE, "LocalQueue", name, namespace, spec={"clusterQueue": name})


def node(index: int) -> Object:
    """One of 8 GPUs, in a rack of 20."""
    amounts = {"cpu": "128", "memory": "1024Gi", "pods": "110", GPU: "8"}
    ready = {"type": "Ready", "status": "True"}
    status = {"allocatable": amounts, "capacity": amounts, "conditions": [ready]}
    labels = {HOSTNAME: f"n{index}", "pool": "a", RACK: f"r{index // 20}"}
    return manifest("v1", "Node", f"n{index}", metadata={"labels": labels}, status=status)


def unready(node: Object, at: int) -> Object:
    """A later version of a Node."""
    metadata = node["metadata"] | {"annotations": {"quotum.dev/at": f"{at}s"}}
    status = node["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}
    return node | {"metadata": metadata, "status": status}


def template(requests: Amounts) -> Object:
    resources = {"limits": dict(requests), "requests": dict(requests)}
    container = {"name": "c", "image": "i", "resources": resources}
    return {"spec": {"restartPolicy": "Never", "containers": [container]}}


def job(name: str, namespace: str, gpus: int, at: float, seconds: int) -> Object:
    """One pod, for the LocalQueue `q`."""
    metadata = {
        "labels": {"kueue.x-k8s.io/queue-name": "q"},
        "annotations": {"quotum.dev/at": f"{at}s", "quotum.dev/runs-for": f"{seconds}s"},
    }
    spec = {"suspend": True, "parallelism": 1, "completions": 1, "template": template({GPU: gpus})}
    return manifest("batch/v1", "Job", name, namespace, metadata=metadata, spec=spec)


def workload(name: str, queue: str, requests: Amounts, seconds: int) -> Object:
    pod_set = {"name": "main", "count": 1, "template": template(requests)}
    metadata = {"annotations": {"quotum.dev/runs-for": f"{seconds}s"}}
    spec = {"queueName": queue, "priority": 0, "podSets": [pod_set]}
    return manifest(KUEUE, "Workload", name, "default", metadata=metadata, spec=spec)
