"""Checks GPUResourceQuota on a real API server, on our CRD and on TensorFusion's.

The samples must apply unchanged, and 200 pods against room for 50 must release exactly 50 although
the controller is killed among them. It also prints how soon a release follows freed room.

Usage: python3 -m tests.e2e.reference.gpu_quota_samples QUOTUM REFERENCE
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.cluster import Cluster, running_cluster
from tests.harness.objects import Object, load_objects, manifest
from tests.harness.quotum import Quotum
from tests.harness.waiting import wait_for

QUOTUM, REFERENCE = sys.argv[1], Path(sys.argv[2])
SAMPLES = REFERENCE / "upstream/samples/tensor-fusion"
THEIR_CRD = REFERENCE / "upstream/crds/tensor-fusion"
NAMESPACE = "development-namespace"
QUOTA = manifest("tensor-fusion.ai/v1", "GPUResourceQuota", NAMESPACE, NAMESPACE)
BURST, ROOM, HANDOVERS = 200, 50, 40


def pod(name: str) -> Object:
    """It takes a fiftieth of the sample's 200 TFLOPS, and the sample's default VRAM."""
    metadata = {
        "labels": {"tensor-fusion.ai/enabled": "true"},
        "annotations": {"tensor-fusion.ai/tflops-request": "4"},
    }
    spec = {"containers": [{"name": "main", "image": "none"}]}
    return manifest("v1", "Pod", name, NAMESPACE, metadata=metadata, spec=spec)


def released(cluster: Cluster) -> list[str]:
    pods = cluster.api.items("v1", "Pod", NAMESPACE)
    return [it["metadata"]["name"] for it in pods if "schedulingGates" not in it["spec"]]


def gets_gate_and_defaults(cluster: Cluster) -> bool:
    """The webhook sets the gate even before it has seen the quota that has the defaults."""
    trial = cluster.api.create(pod("trial"), dryRun="All")
    is_gated = {"name": "quotum.dev/gpu-quota"} in trial["spec"].get("schedulingGates", [])
    return is_gated and "tensor-fusion.ai/vram-request" in trial["metadata"]["annotations"]


def create_at_last(cluster: Cluster, name: str) -> None:
    """The webhook fails closed while the controller is down."""
    wait_for(f"pod {name}", lambda: cluster.api.create(pod(name)))


def burst(cluster: Cluster, controller: Quotum) -> list[str]:
    with ThreadPoolExecutor(16) as threads:
        pending = [threads.submit(create_at_last, cluster, f"p{it}") for it in range(BURST)]
        pending[ROOM // 2].result()
        controller.kill()
        controller.start()
        for it in pending:
            it.result()
    wait_for("the releases", lambda: len(released(cluster)) >= ROOM)
    time.sleep(3)
    return released(cluster)


def handover_milliseconds(cluster: Cluster, running: list[str]) -> list[float]:
    """From asking for a deletion to a watch reporting the next release."""
    events, times = cluster.api.changes_since(cluster.api.listing("v1", "Pod")), []
    for name in running[:HANDOVERS]:
        started = time.monotonic()
        cluster.api.delete(pod(name))
        next(it for _, it in events if it["metadata"]["name"] != name)
        times.append((time.monotonic() - started) * 1000)
        time.sleep(0.05)
    return times


def check(on_their_crd: bool) -> bool:
    with running_cluster() as cluster:
        controller = Quotum(cluster, QUOTUM)
        controller.install()
        if on_their_crd:
            cluster.kubectl("replace", "-f", THEIR_CRD)
        controller.start()
        for sample in load_objects(*SAMPLES.iterdir()):
            cluster.kubectl("create", "namespace", sample["metadata"]["namespace"])
        cluster.kubectl("create", "serviceaccount", "default", "-n", NAMESPACE)
        cluster.kubectl("apply", "--validate=strict", "-f", SAMPLES)
        cluster.api.patch(QUOTA, {"spec": {"total": {"maxWorkers": BURST}}})
        wait_for("the webhook", lambda: gets_gate_and_defaults(cluster))

        running = burst(cluster, controller)
        used = cluster.api.get(QUOTA)["status"]["used"]
        median = statistics.median(handover_milliseconds(cluster, running))
    whose = "TensorFusion's" if on_their_crd else "our"
    print(f"On {whose} CRD: {len(running)} of {BURST} released, using {json.dumps(used)}")
    print(f"  a release follows a deletion by {median:.1f} ms at the median")
    return len(running) == ROOM and used["requests"] == {"tflops": "200", "vram": "25Gi"}


if __name__ == "__main__":
    sys.exit(0 if all([check(on_their_crd=False), check(on_their_crd=True)]) else 1)
