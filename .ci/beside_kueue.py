"""Asks `status`, `explain` and `plan` about a backlog, as a user who may only read.

It then applies the plan, and compares what the controller does, which is Kueue or quotum.

Usage: beside_kueue.py QUOTUM SHARED-FOLDER CONTROLLER
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

QUOTUM, SHARED, CONTROLLER = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3]
sys.dont_write_bytecode = True
sys.path.insert(0, str(SHARED / "acceptance"))

import yaml

from cluster import KUEUE, Cluster, Object, wait_for

GPU, BACKLOG, SECRET = "nvidia.com/gpu", 60, "hunter2"


def kueue(kind: str, name: str, spec: Object, namespace: str | None = None) -> Object:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": KUEUE, "kind": kind, "metadata": metadata, "spec": spec}


def queue(name: str, gpus: int) -> Object:
    flavors = [{"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]
    spec = {
        "cohortName": "all",
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
    }
    return kueue("ClusterQueue", name, spec)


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
    cluster.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})


def running(cluster: Cluster) -> set[str]:
    return {
        f"default/{it['metadata']['name']}"
        for it in cluster.items("batch/v1", "Job")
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
            return int(writes)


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
    kubeconfig = yaml.safe_load(Path(cluster.kubeconfig).read_text())
    kubeconfig["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "reader").strip()}
    file = cluster.dir / "reader.yaml"
    file.write_text(yaml.safe_dump(kubeconfig))
    return Path(file)


def main(cluster: Cluster) -> None:
    cluster.install_kueue_crds()
    cluster.start_controller(CONTROLLER, {})
    for it in [kueue("ResourceFlavor", "h100", {}), queue("a", 4), queue("b", 4)]:
        cluster.create(it)
    for name in "ab":
        cluster.create(kueue("LocalQueue", name, {"clusterQueue": name}, "default"))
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
        status = json.loads(cluster.kubectl("get", "clusterqueue", account["name"], "-ojson"))[
            "status"
        ]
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

    change = cluster.dir / "change.json"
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
    print(f"Beside {Path(CONTROLLER).name}, {plan['starts']} started and {plan['evicts']} stopped")


with Cluster() as control_plane:
    main(control_plane)
