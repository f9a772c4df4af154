"""Asks `status`, `explain` and `plan` about a backlog, as a user who may only read.

It then applies the plan, and compares what the controller does. The CRDs are Kueue's, and the
controller is Kueue if its binary is given, or else quotum.

Usage: python3 -m tests.e2e.reference.read_only_commands QUOTUM REFERENCE [KUEUE]
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from tests.harness.cluster import Cluster, running_cluster
from tests.harness.kueue import Kueue, install_kueue_crds
from tests.harness.objects import GPU, KUEUE, Object, manifest
from tests.harness.quotum import Quotum
from tests.harness.waiting import wait_for

QUOTUM, REFERENCE = sys.argv[1], Path(sys.argv[2])
KUEUE_BINARY = sys.argv[3] if len(sys.argv) > 3 else None
BACKLOG, SECRET = 60, "hunter2"


def queue(name: str, gpus: int) -> Object:
    flavors = [{"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]
    spec = {
        "cohortName": "all",
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
    }
    return manifest(KUEUE, "ClusterQueue", name, spec=spec)


def submit(cluster: Cluster, name: str, local_queue: str) -> None:
    container = {
        "name": "a",
        "image": "a",
        "resources": {"limits": {GPU: 2}},
        "env": [{"name": "TOKEN", "value": SECRET}],
    }
    spec = {
        "suspend": True,
        "activeDeadlineSeconds": 3600,
        "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
    }
    metadata = {
        "name": name,
        "namespace": "default",
        "labels": {"kueue.x-k8s.io/queue-name": local_queue},
    }
    cluster.api.create(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
    )


def running(cluster: Cluster) -> set[str]:
    return {
        f"default/{it['metadata']['name']}"
        for it in cluster.api.items("batch/v1", "Job")
        if not it["spec"]["suspend"]
    }


def wait_until_running(cluster: Cluster, name: str) -> None:
    wait_for(f"{name} to run", lambda: f"default/{name}" in running(cluster))


def settle(cluster: Cluster) -> int:
    """Returns the count of writes, once it has stood still for a while."""
    while True:
        writes = cluster.writes()
        time.sleep(3)
        if cluster.writes() == writes:
            return writes


def reader(cluster: Cluster) -> Path:
    cluster.kubectl("create", "serviceaccount", "reader")
    cluster.kubectl("create", "clusterrole", "reader", "--verb=list", "--resource=*.*")
    cluster.kubectl(
        "create",
        "clusterrolebinding",
        "reader",
        "--clusterrole=reader",
        "--serviceaccount=default:reader",
    )
    return cluster.kubeconfig_for("default", "reader")


def main(cluster: Cluster) -> None:
    install_kueue_crds(cluster, REFERENCE)
    controller = Kueue(cluster, KUEUE_BINARY) if KUEUE_BINARY else Quotum(cluster, QUOTUM)
    controller.start()
    for it in [manifest(KUEUE, "ResourceFlavor", "h100"), queue("a", 4), queue("b", 4)]:
        cluster.api.create(it)
    for name in "ab":
        cluster.api.create(
            manifest(KUEUE, "LocalQueue", name, "default", spec={"clusterQueue": name})
        )
    for name in ["a0", "a1", "a2", "b0", "b1", "b2", "b3"]:
        submit(cluster, name, name[0])
        if name < "b2":
            wait_until_running(cluster, name)
        # Within one second, Kueue chooses victims by UID.
        time.sleep(1.1)
    for index in range(3, BACKLOG):
        submit(cluster, f"a{index:02}", "a")
    kubeconfig, writes, before = reader(cluster), settle(cluster), running(cluster)

    def ask(*arguments: str) -> Any:
        return json.loads(
            subprocess.check_output([QUOTUM, *arguments, f"--kubeconfig={kubeconfig}", "-ojson"])
        )

    for account in ask("status")["trees"][0]["children"]:
        status = cluster.api.get(manifest(KUEUE, "ClusterQueue", account["name"]))["status"]
        ours, theirs = account["resources"][0], status["flavorsUsage"][0]["resources"][0]
        assert (ours["used"], ours["borrowed"], account["pending"]) == (
            theirs["total"],
            theirs["borrowed"],
            status["pendingWorkloads"],
        )
    assert ask("explain", "default/a0")["state"] == "Running"
    why = ask("explain", "default/b2")
    assert (why["state"], why["position"], why["limits"][0]["name"], why["assumption"]) == (
        "Waiting",
        1,
        "all",
        "ExecutionLimits",
    ), why
    assert SECRET not in json.dumps(ask("snapshot"))

    change = cluster.folder / "change.json"
    change.write_text(json.dumps(queue("a", 2)) + json.dumps(queue("b", 6)))
    plan = ask("plan", "--change", str(change))
    assert cluster.writes() == writes, "a question wrote something"
    cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", change)
    wait_for("the change", lambda: running(cluster) != before)
    settle(cluster)
    after = running(cluster)
    assert (plan["starts"], plan["evicts"]) == (sorted(after - before), sorted(before - after)), (
        plan,
        after,
    )
    print(f"Beside {controller.name}, {plan['starts']} started and {plan['evicts']} stopped")


with running_cluster() as control_plane:
    main(control_plane)
