"""Keeps a cluster busy while etcd, the API server and two replicas are killed at random.

No change may overdraw the quota, and every Job has to finish once the killing stops.

Usage: python3 -m tests.e2e.soak QUOTUM [SECONDS]
"""

from __future__ import annotations

import contextlib
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from tests.harness.cluster import Cluster, running_cluster
from tests.harness.objects import GPU, KUEUE, Object
from tests.harness.quotum import Quotum
from tests.harness.waiting import TRANSIENT, Refused, wait_for

QUOTUM = sys.argv[1]
SECONDS = float(sys.argv[2]) if len(sys.argv) > 2 else 600
QUEUES, NOMINAL, JOBS_AT_ONCE = ("a", "b", "c"), 16, 60
SETTINGS: Object = {
    "namespace": "kube-system",
    "leaderElection": {"leaseDuration": "6s", "renewDeadline": "4s", "retryPeriod": "1s"},
}


def create_queues(cluster: Cluster) -> None:
    def create(kind: str, metadata: Object, **rest: object) -> None:
        cluster.api.create({"apiVersion": KUEUE, "kind": kind, "metadata": metadata, **rest})

    create("ResourceFlavor", {"name": "h100"})
    flavors = [{"name": "h100", "resources": [{"name": GPU, "nominalQuota": NOMINAL}]}]
    spec = {
        "cohortName": "all",
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
    }
    for name in QUEUES:
        create("ClusterQueue", {"name": name}, spec=spec)
        create("LocalQueue", {"name": name, "namespace": "default"}, spec={"clusterQueue": name})


def restart(replica: Quotum) -> None:
    replica.kill()
    replica.spawn()


def held_by(it: Object) -> int:
    """The GPUs of a Workload that holds quota, or of a Job that is not suspended."""
    if it["kind"] == "Job":
        return 0 if it["spec"]["suspend"] else int(it["metadata"]["name"].rsplit("-")[-1])
    status = it.get("status", {})
    if any(it["type"] == "Finished" for it in status.get("conditions", [])):
        return 0
    assignments = status.get("admission", {}).get("podSetAssignments", [])
    return sum(int(it["resourceUsage"][GPU]) for it in assignments)


def audit(cluster: Cluster, api_version: str, kind: str, counts: Counter[str]) -> None:
    """Adds up what is held after every change. An outage hides changes until the next listing."""
    while True:
        with contextlib.suppress(*TRANSIENT, ValueError):
            listing = cluster.api.listing(api_version, kind)
            held = {it["metadata"]["uid"]: held_by(it) for it in listing["items"]}
            counts["overdrafts"] += sum(held.values()) > NOMINAL * len(QUEUES)
            for event, changed in cluster.api.changes_since(listing):
                uid = changed["metadata"]["uid"]
                held[uid] = held_by(changed)
                if event == "DELETED":
                    del held[uid]
                counts["overdrafts"] += sum(held.values()) > NOMINAL * len(QUEUES)
                counts["changes audited"] += 1
        time.sleep(0.2)


def submit(cluster: Cluster) -> None:
    gpus = random.choice([1, 2, 4, 8])
    container = {"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    metadata = {
        "name": f"job-{time.monotonic_ns()}-{gpus}",
        "namespace": "default",
        "labels": {"kueue.x-k8s.io/queue-name": random.choice(QUEUES)},
    }
    spec = {"suspend": True, "template": template}
    cluster.api.create(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
    )


def play_owners(cluster: Cluster, wanted: int, counts: Counter[str]) -> bool:
    """Ends some Jobs that run, and collects their garbage. Returns whether anything is left."""
    workloads, jobs = cluster.api.items(KUEUE, "Workload"), cluster.api.items("batch/v1", "Job")
    names = {it["metadata"]["name"] for it in jobs}
    for workload in workloads:
        if workload["metadata"]["ownerReferences"][0]["name"] not in names:
            with contextlib.suppress(Refused):
                cluster.api.delete(workload)
    for job in (it for it in jobs if held_by(it) and random.random() < 0.5):
        cluster.api.delete(job, propagationPolicy="Background")
        counts["jobs run"] += 1
    for _ in range(wanted - len(jobs)):
        submit(cluster)
    return bool(jobs or workloads)


def main(cluster: Cluster) -> None:
    replicas = [Quotum(cluster, QUOTUM, SETTINGS, f"replica-{index}") for index in range(2)]
    replicas[0].install_crds()
    create_queues(cluster)
    for replica in replicas:
        replica.spawn()
    restarts: dict[str, Callable[[], None]] = {
        "etcd": partial(cluster.restart, "etcd"),
        "the API server": partial(cluster.restart, "api-server"),
        **{it.name: partial(restart, it) for it in replicas},
    }
    counts: Counter[str] = Counter()
    for watched in [(KUEUE, "Workload"), ("batch/v1", "Job")]:
        threading.Thread(target=audit, args=(cluster, *watched, counts), daemon=True).start()

    def tick(wanted: int) -> bool:
        # A replica that starts during an outage exits, and its kubelet would start it again.
        for replica in (it for it in replicas if it.process.poll() is not None):
            replica.spawn()
        time.sleep(0.2)
        with contextlib.suppress(*TRANSIENT):
            return play_owners(cluster, wanted, counts)
        return True

    start, memory = time.monotonic(), []
    while (elapsed := time.monotonic() - start) < SECONDS:
        calm_until = time.monotonic() + random.uniform(5, 25)
        while time.monotonic() < calm_until:
            tick(JOBS_AT_ONCE)
        memory.append(replicas[0].memory_mib("VmRSS"))
        # The first replica is spared in the second half, so that its memory can be seen to settle.
        spared = replicas[0].name if elapsed >= SECONDS / 2 else None
        victim = random.choice([name for name in restarts if name != spared])
        restarts[victim]()
        counts[f"kills of {victim}"] += 1
    wait_for("every Job to have run", lambda: not tick(0), 180)
    print(dict(sorted(counts.items())), f"MiB before each kill: {memory}", sep="\n")
    assert counts["jobs run"] and not counts["overdrafts"]


with running_cluster() as control_plane:
    main(control_plane)
