"""Times how long 1,000 virtual Nodes take to become ready on a real API server.

Usage: python3 -m bench.virtual_nodes QUOTUM
"""

from __future__ import annotations

import sys
import time

from tests.harness.cluster import Cluster, running_cluster
from tests.harness.objects import Object
from tests.harness.quotum import Quotum
from tests.harness.waiting import wait_for

QUOTUM = sys.argv[1]
NODES, NODES_PER_RACK, PATIENCE_SECONDS = 1000, 4, 60


def is_programmed(cluster: Cluster, inventory: Object) -> bool:
    status = cluster.api.get(inventory).get("status", {})
    is_sound = all(it["status"] == "True" for it in status.get("conditions", []))
    return bool(is_sound and status.get("usage", {}).get("allocatedNodes") == NODES)


def is_ready(node: Object) -> bool:
    taints = [it["key"] for it in node["spec"]["taints"]]
    conditions = [(it["type"], it["status"]) for it in node["status"]["conditions"]]
    return taints == ["quotum.dev/virtual-node"] and ("Ready", "True") in conditions


def has_heartbeats(cluster: Cluster) -> bool:
    return len(cluster.api.items("coordination.k8s.io/v1", "Lease", "kube-node-lease")) == NODES


def main() -> int:
    group = {"id": "a", "count": NODES // NODES_PER_RACK, "profileRef": {"name": "builtin-h100"}}
    inventory = {
        "apiVersion": "mokka.nvidia.com/v1alpha1",
        "kind": "SGPUInventory",
        "metadata": {"name": "lab", "annotations": {"quotum.dev/virtual-nodes": "true"}},
        "spec": {"rackGroups": [group]},
    }
    with running_cluster() as cluster:
        controller = Quotum(cluster, QUOTUM)
        controller.install_crds()
        controller.start()
        started, writes = time.monotonic(), cluster.writes()
        cluster.api.create(inventory)
        wait_for("the inventory", lambda: is_programmed(cluster, inventory), 300)
        wait_for("the heartbeats", lambda: has_heartbeats(cluster))
        seconds, writes = time.monotonic() - started, cluster.writes() - writes
        ready = sum(map(is_ready, cluster.api.items("v1", "Node")))
    print(f"{ready} Nodes ready in {seconds:.1f} s, after {writes} writes besides Leases")
    return 0 if ready == NODES and seconds < PATIENCE_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
