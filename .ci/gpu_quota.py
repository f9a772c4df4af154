"""Checks GPUResourceQuota on a real API server, on our CRD and on TensorFusion's.

The samples must apply unchanged, and 200 pods against room for 50 must release exactly 50 although
the controller is killed among them. It also prints how soon a release follows freed room.

Usage: gpu_quota.py QUOTUM SHARED-FOLDER
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

QUOTUM, SHARED = sys.argv[1], Path(sys.argv[2]).resolve()
sys.dont_write_bytecode = True
sys.path.insert(0, str(SHARED / "acceptance"))

from cluster import Cluster, Object, free_port, read_yaml, wait_for

SAMPLES = SHARED / "upstream/samples/tensor-fusion"
THEIR_CRD = SHARED / "upstream/crds/tensor-fusion"
NAMESPACE = "development-namespace"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
QUOTA = f"/apis/tensor-fusion.ai/v1/namespaces/{NAMESPACE}/gpuresourcequotas/{NAMESPACE}"
BURST, ROOM, HANDOVERS = 200, 50, 40


def pod(name: str) -> Object:
    """It takes a fiftieth of the sample's 200 TFLOPS, and the sample's default VRAM."""
    metadata = {
        "name": name,
        "labels": {"tensor-fusion.ai/enabled": "true"},
        "annotations": {"tensor-fusion.ai/tflops-request": "4"},
    }
    spec = {"containers": [{"name": "main", "image": "none"}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def released(cluster: Cluster) -> list[str]:
    pods = cluster.items("v1", "Pod", NAMESPACE)
    return [it["metadata"]["name"] for it in pods if "schedulingGates" not in it["spec"]]


def is_gated_on_creation(cluster: Cluster) -> bool:
    return b"quotum.dev/gpu-quota" in cluster.request("POST", f"{PODS}?dryRun=All", pod("trial"))


def create_at_last(cluster: Cluster, name: str) -> None:
    """The webhook fails closed while the controller is down."""
    wait_for(f"pod {name}", lambda: cluster.request("POST", PODS, pod(name)))


def burst(cluster: Cluster, controller: subprocess.Popen[bytes], settings: Object) -> list[str]:
    with ThreadPoolExecutor(16) as threads:
        pending = [threads.submit(create_at_last, cluster, f"p{it}") for it in range(BURST)]
        pending[ROOM // 2].result()
        controller.kill()
        controller.wait()
        cluster.start_controller(QUOTUM, settings)
        for it in pending:
            it.result()
    wait_for("the releases", lambda: len(released(cluster)) >= ROOM)
    time.sleep(3)
    return released(cluster)


def handover_milliseconds(cluster: Cluster, running: list[str]) -> list[float]:
    """From asking for a deletion to a watch reporting the next release."""
    events, times = cluster.watch("v1", "Pod"), []
    for _ in range(BURST):
        next(events)
    for name in running[:HANDOVERS]:
        started = time.monotonic()
        cluster.request("DELETE", f"{PODS}/{name}")
        next(it for _, it in events if it["metadata"]["name"] != name)
        times.append((time.monotonic() - started) * 1000)
        time.sleep(0.05)
    return times


def check(on_their_crd: bool) -> bool:
    port = free_port()
    command = [QUOTUM, "manifests", f"--webhook-url=https://127.0.0.1:{port}"]
    settings = {"webhook": {"host": "127.0.0.1", "port": port}}
    with Cluster() as cluster:
        file = cluster.dir / "manifests.yaml"
        file.write_bytes(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        cluster.kubectl("apply", "--server-side", "-f", file)
        if on_their_crd:
            cluster.kubectl("replace", "-f", THEIR_CRD)
        controller = cluster.start_controller(QUOTUM, settings)
        for sample in (it for file in SAMPLES.iterdir() for it in read_yaml(file)):
            cluster.kubectl("create", "namespace", sample["metadata"]["namespace"])
        cluster.kubectl("create", "serviceaccount", "default", "-n", NAMESPACE)
        cluster.kubectl("apply", "--validate=strict", "-f", SAMPLES)
        cluster.request("PATCH", QUOTA, {"spec": {"total": {"maxWorkers": BURST}}})
        wait_for("the webhook", lambda: is_gated_on_creation(cluster))

        running = burst(cluster, controller, settings)
        used = json.loads(cluster.request("GET", QUOTA))["status"]["used"]
        median = statistics.median(handover_milliseconds(cluster, running))
    whose = "TensorFusion's" if on_their_crd else "our"
    print(f"On {whose} CRD: {len(running)} of {BURST} released, using {json.dumps(used)}")
    print(f"  a release follows a deletion by {median:.1f} ms at the median")
    return len(running) == ROOM and used["requests"] == {"tflops": "200", "vram": "25Gi"}


if __name__ == "__main__":
    sys.exit(0 if all([check(on_their_crd=False), check(on_their_crd=True)]) else 1)
