"""Measures the controller's memory after a cold start before 20,000 pods of 10 KB.

Usage: python3 -m bench.pod_memory QUOTUM [PODS]
"""

from __future__ import annotations

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.harness.cluster import Cluster, running_cluster
from tests.harness.objects import Object
from tests.harness.quotum import Quotum
from tests.harness.team import Team, create_flavor_and_classes
from tests.harness.waiting import wait_for

QUOTUM = sys.argv[1]
PODS = int(sys.argv[2]) if len(sys.argv) > 2 else 20_000
PODS_PER_JOB, POD_BYTES = 100, 10_000


def pod_of(job: Object, index: int) -> Object:
    """As the Job controller would make it, with variables that fill it up."""
    meta, template = job["metadata"], json.loads(json.dumps(job["spec"]["template"]))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": meta["name"], "uid": meta["uid"]}
    template["metadata"] |= {
        "name": f"{meta['name']}-{index}",
        "namespace": meta["namespace"],
        "ownerReferences": [owner | {"controller": True}],
    }
    variables = template["spec"]["containers"][0]["env"]
    missing = POD_BYTES - len(json.dumps(template))
    while missing > 0:
        variables.append({"name": f"V{len(variables)}", "value": f"{meta['uid']}{index}" * 5})
        missing -= len(json.dumps(variables[-1]))
    return {"apiVersion": "v1", "kind": "Pod", **template}


def measure(cluster: Cluster, what: str) -> None:
    controller = Quotum(cluster, QUOTUM, {"integrations": {}})
    started = time.monotonic()
    controller.start()
    seconds = time.monotonic() - started
    time.sleep(5)
    held, peak = (controller.memory_mib(it) for it in ("VmRSS", "VmHWM"))
    print(f"{what}: ready in {seconds:.1f} s, holding {held} MiB, at most {peak} MiB")
    controller.kill()


def main() -> None:
    with running_cluster() as cluster:
        controller = Quotum(cluster, QUOTUM)
        controller.install_crds()
        create_flavor_and_classes(cluster)
        team = Team(cluster, "team", has_webhooks=False)
        team.add_queue("main", PODS)
        for index in range(PODS // PODS_PER_JOB):
            team.submit(f"job-{index}", "low", pods=PODS_PER_JOB)
        controller.start()
        wait_for("the jobs", lambda: not any(it["spec"]["suspend"] for it in team.jobs().values()))
        controller.kill()
        jobs = list(team.jobs().values())
        measure(cluster, f"{len(jobs)} running Jobs and no pods")

        def create_pods(job: Object) -> None:
            for index in range(PODS_PER_JOB):
                cluster.api.create(pod_of(job, index))

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(create_pods, jobs))
        measure(cluster, f"With their {PODS:,} pods")
        page = cluster.api.listing("v1", "Pod", limit="1")
        left = page["metadata"]["remainingItemCount"] + 1
        if left != PODS:
            raise AssertionError(f"only {left} pods are left")


if __name__ == "__main__":
    main()
