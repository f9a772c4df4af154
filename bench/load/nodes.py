"""Nodes with what a kubelet reports, their Topology, and the pods that are placed on them."""

from __future__ import annotations

from collections import Counter
from hashlib import sha256
from uuid import NAMESPACE_DNS, uuid5

from tests.harness.objects import GPU, KUEUE, Object, manifest

GPUS_PER_NODE, NODES_PER_RACK = 8, 20
TOPOLOGY, RACK, HOSTNAME = "racks", "topology.example/rack", "kubernetes.io/hostname"
PRODUCT = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
LABELS = PRODUCT | {
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/os": "linux",
    "node.kubernetes.io/instance-type": "h100-8",
    "nvidia.com/cuda.driver-version.full": "570.124.06",
    "nvidia.com/cuda.runtime-version.full": "12.8",
    "nvidia.com/gpu.count": str(GPUS_PER_NODE),
    "nvidia.com/gpu.family": "hopper",
    "nvidia.com/gpu.memory": "81559",
    "nvidia.com/gpu.present": "true",
    "nvidia.com/mig.capable": "true",
    "topology.kubernetes.io/region": "north",
    "topology.kubernetes.io/zone": "north-a",
}
RESOURCES = {
    "cpu": "192",
    "ephemeral-storage": "7000Gi",
    "hugepages-1Gi": "0",
    "hugepages-2Mi": "0",
    "memory": "2000Gi",
    "pods": "110",
    GPU: str(GPUS_PER_NODE),
}
CONDITIONS = [
    {
        "type": kind,
        "status": str(kind == "Ready"),
        "reason": reason,
        "message": f"the kubelet reports {reason}",
        "lastHeartbeatTime": "2026-01-01T00:00:00Z",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    for kind, reason in {
        "MemoryPressure": "KubeletHasSufficientMemory",
        "DiskPressure": "KubeletHasNoDiskPressure",
        "PIDPressure": "KubeletHasSufficientPID",
        "Ready": "KubeletReady",
    }.items()
]
# Images are most of a real Node's size. A kubelet lists up to 50.
IMAGES = [
    {
        "names": [f"{name}@sha256:{sha256(name.encode()).hexdigest()}", f"{name}:1"],
        "sizeBytes": 2_000_000_000,
    }
    for name in (f"images.example/team-{index}/trainer" for index in range(25))
]


def topology() -> Object:
    levels = [{"nodeLabel": it} for it in (RACK, HOSTNAME)]
    return manifest(KUEUE, "Topology", TOPOLOGY, spec={"levels": levels})


def nodes_with(gpus: int) -> list[Object]:
    return [_node(*divmod(index, NODES_PER_RACK)) for index in range(gpus // GPUS_PER_NODE)]


def _node(rack: int, slot: int) -> Object:
    name = f"gpu-{rack:03}-{slot:02}"
    identity = uuid5(NAMESPACE_DNS, name)
    metadata = {
        "labels": LABELS | {RACK: f"rack-{rack:03}", HOSTNAME: name},
        "annotations": {
            "node.alpha.kubernetes.io/ttl": "0",
            "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        },
    }
    status = {
        "addresses": [{"type": "Hostname", "address": name}],
        "allocatable": RESOURCES,
        "capacity": RESOURCES,
        "conditions": CONDITIONS,
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "images": IMAGES,
        "nodeInfo": {
            "architecture": "amd64",
            "bootID": str(identity),
            "containerRuntimeVersion": "containerd://2.1.4",
            "kernelVersion": "6.8.0-79-generic",
            "kubeletVersion": "v1.34.1",
            "machineID": identity.hex,
            "operatingSystem": "linux",
            "osImage": "Ubuntu 24.04.3 LTS",
            "systemUUID": str(identity),
        },
    }
    spec = {"providerID": f"example://{identity}"}
    return manifest("v1", "Node", name, metadata=metadata, spec=spec, status=status)


def pods_by_node(workload: Object) -> Counter[str]:
    """From the admission of a Workload with one pod set. It is empty without a topology."""
    (assignment,) = workload["status"]["admission"]["podSetAssignments"]
    pods: Counter[str] = Counter()
    for part in assignment.get("topologyAssignment", {}).get("slices", []):
        hosts, counts = part["valuesPerLevel"][-1], part["podCounts"]
        names = hosts.get("individual") or {"roots": [hosts["universal"]]}
        for index, root in enumerate(names["roots"]):
            name = names.get("prefix", "") + root + names.get("suffix", "")
            pods[name] += counts.get("universal") or counts["individual"][index]
    return pods
