"""Keeps a cluster busy while etcd, the API server and two replicas are killed at random.

No change may overdraw the quota, and every Job has to finish once the killing stops.

Usage: soak.py QUOTUM SHARED-FOLDER [SECONDS]
"""

from __future__ import annotations

import contextlib
import http.client
import json
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

QUOTUM, SHARED = sys.argv[1], Path(sys.argv[2]).resolve()
SECONDS = float(sys.argv[3]) if sys.argv[3:] else 600
sys.dont_write_bytecode = True
sys.path.insert(0, str(SHARED / "acceptance"))

from cluster import KUEUE, ApiError, Cluster, Object, collection, path_of, wait_for

GPU, QUEUES, NOMINAL, JOBS_AT_ONCE = "nvidia.com/gpu", ("a", "b", "c"), 16, 60
OUTAGE = (OSError, ApiError, http.client.HTTPException)
# The first replica is never killed in the second half, so that its memory can be seen to settle.
VICTIMS = ["etcd", "apiserver", "replica-1", "replica-0"]


def create_queues(cluster: Cluster) -> None:
    def create(kind: str, metadata: Object, **rest: object) -> None:
        cluster.create({"apiVersion": KUEUE, "kind": kind, "metadata": metadata, **rest})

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


def start_replicas(cluster: Cluster) -> None:
    configuration = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaseDuration": "6s", "renewDeadline": "4s", "retryPeriod": "1s"},
    }
    file = cluster.dir / "configuration.json"
    file.write_text(json.dumps(configuration))
    for name in VICTIMS[2:]:
        cluster.spawn(name, QUOTUM, "run", "--namespace=kube-system", "--config", file)


def restart(cluster: Cluster, name: str) -> None:
    process = cluster.processes[name]
    process.kill()
    process.wait()
    cluster.spawn(name, *process.args)  # type: ignore[misc]


def resident_mib(process: subprocess.Popen[bytes]) -> int:
    found = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return sum(map(int, found)) // 1024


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
        with contextlib.suppress(*OUTAGE, ValueError):
            listing = json.loads(cluster.request("GET", collection(api_version, kind)))
            held = {it["metadata"]["uid"]: held_by(it | {"kind": kind}) for it in listing["items"]}
            counts["overdrafts"] += sum(held.values()) > NOMINAL * len(QUEUES)
            query = f"?watch=1&resourceVersion={listing['metadata']['resourceVersion']}"
            path = collection(api_version, kind) + query
            for event in map(json.loads, cluster._send(cluster._connect(), "GET", path, None)):
                if event.get("type", "ERROR") == "ERROR":
                    break
                uid = event["object"]["metadata"]["uid"]
                held[uid] = held_by(event["object"])
                if event["type"] == "DELETED":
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
    cluster.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})


def play_owners(cluster: Cluster, wanted: int, counts: Counter[str]) -> bool:
    """Ends some Jobs that run, and collects their garbage. Returns whether anything is left."""
    workloads, jobs = cluster.items(KUEUE, "Workload"), cluster.items("batch/v1", "Job")
    names = {it["metadata"]["name"] for it in jobs}
    for workload in workloads:
        if workload["metadata"]["ownerReferences"][0]["name"] not in names:
            with contextlib.suppress(ApiError):
                cluster.request("DELETE", path_of(workload))
    for job in (it for it in jobs if held_by(it) and random.random() < 0.5):
        cluster.request("DELETE", path_of(job) + "?propagationPolicy=Background")
        counts["jobs run"] += 1
    for _ in range(wanted - len(jobs)):
        submit(cluster)
    return bool(jobs or workloads)


def main(cluster: Cluster) -> None:
    cluster.install_kueue_crds()
    create_queues(cluster)
    start_replicas(cluster)
    counts: Counter[str] = Counter()
    for watched in [(KUEUE, "Workload"), ("batch/v1", "Job")]:
        threading.Thread(target=audit, args=(cluster, *watched, counts), daemon=True).start()

    def tick(wanted: int) -> bool:
        # A replica that starts during an outage exits, and its kubelet would start it again.
        for name in (it for it in VICTIMS if cluster.processes[it].poll() is not None):
            restart(cluster, name)
        time.sleep(0.2)
        with contextlib.suppress(*OUTAGE):
            return play_owners(cluster, wanted, counts)
        return True

    start, memory = time.monotonic(), []
    while (elapsed := time.monotonic() - start) < SECONDS:
        calm_until = time.monotonic() + random.uniform(5, 25)
        while time.monotonic() < calm_until:
            tick(JOBS_AT_ONCE)
        memory.append(resident_mib(cluster.processes[VICTIMS[-1]]))
        victim = random.choice(VICTIMS if elapsed < SECONDS / 2 else VICTIMS[:-1])
        restart(cluster, victim)
        counts[f"kills of {victim}"] += 1
    wait_for("every Job to have run", lambda: not tick(0), 180)
    print(dict(sorted(counts.items())), f"MiB before each kill: {memory}", sep="\n")
    assert counts["jobs run"] and not counts["overdrafts"]


with Cluster() as control_plane:
    main(control_plane)
