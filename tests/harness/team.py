"""A namespace with queues of its own, its Jobs, and a stand-in for the kubelet."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable

from .cluster import Cluster
from .objects import GPU, KUEUE, Object, manifest
from .waiting import Refused, wait_for

PRIORITIES = {"lowest": 0, "low": 1, "medium": 2, "high": 5, "highest": 9}


def create_flavor_and_classes(cluster: Cluster) -> None:
    toleration = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
    spec = {"nodeLabels": {"gpu": "h100"}, "tolerations": [toleration]}
    cluster.api.create(manifest(KUEUE, "ResourceFlavor", "h100", spec=spec))
    for name, value in PRIORITIES.items():
        cluster.api.create(manifest(KUEUE, "WorkloadPriorityClass", name, value=value))


def is_true(workload: Object, kind: str) -> bool:
    conditions = workload.get("status", {}).get("conditions", [])
    return any(it["type"] == kind and it["status"] == "True" for it in conditions)


class Team:
    def __init__(self, cluster: Cluster, name: str, has_webhooks: bool):
        self.cluster, self.name, self.has_webhooks = cluster, name, has_webhooks
        self.never_ready: set[str] = set()
        cluster.kubectl("create", "namespace", name)

    def add_queue(self, name: str, gpus: int) -> None:
        flavor = {"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}
        spec = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": [GPU], "flavors": [flavor]}],
        }
        queue = f"{self.name}-{name}"
        self.cluster.api.create(manifest(KUEUE, "ClusterQueue", queue, spec=spec))
        local = manifest(KUEUE, "LocalQueue", name, self.name, spec={"clusterQueue": queue})
        self.cluster.api.create(local)

    def submit(
        self, name: str, priority: str, pods: int = 2, queue: str = "main", shrinks: bool = False
    ) -> None:
        container = {
            "name": "main",
            "image": "train",
            "resources": {"limits": {GPU: 1}},
            # Kueue keeps only the last value in the Workload, and compares the two.
            "env": [{"name": "SEED", "value": "1"}, {"name": "SEED", "value": "2"}],
        }
        metadata = {
            "name": name,
            "namespace": self.name,
            "labels": {
                "kueue.x-k8s.io/queue-name": queue,
                "kueue.x-k8s.io/priority-class": priority,
            },
            "annotations": {"kueue.x-k8s.io/job-min-parallelism": "1"} if shrinks else {},
        }
        spec = {
            "suspend": not self.has_webhooks,
            "parallelism": pods,
            "completions": pods,
            "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
        }
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
        self.cluster.api.create(job)

    def jobs(self) -> dict[str, Object]:
        return {
            it["metadata"]["name"]: it
            for it in self.cluster.api.items("batch/v1", "Job", self.name)
        }

    def workloads(self) -> dict[str, Object]:
        """By the name of the Job."""
        workloads = self.cluster.api.items(KUEUE, "Workload", self.name)
        return {it["metadata"]["ownerReferences"][0]["name"]: it for it in workloads}

    def pods(self, job: str) -> list[Object]:
        pods = self.cluster.api.items("v1", "Pod", self.name)
        return [it for it in pods if it["metadata"]["labels"]["job-name"] == job]

    def queues(self) -> list[Object]:
        local = self.cluster.api.items(KUEUE, "LocalQueue", self.name)
        named = {it["spec"]["clusterQueue"] for it in local}
        shared = self.cluster.api.items(KUEUE, "ClusterQueue")
        return [it for it in shared if it["metadata"]["name"] in named] + local

    def set_active(self, job: str, active: bool) -> None:
        self.cluster.api.patch(self.workloads()[job], {"spec": {"active": active}})

    def finish(self, job: str, pods: int | None = None) -> None:
        for pod in self.pods(job)[:pods]:
            self.set_pod_status(pod, {"phase": "Succeeded", "conditions": None})

    def set_pod_status(self, pod: Object, status: Object) -> None:
        self.cluster.api.patch(pod, {"status": status}, "status")

    def wait_for(self, what: str, is_so: Callable[[], object]) -> None:
        """Meanwhile, new pods become ready."""

        def check() -> object:
            for pod in self.cluster.api.items("v1", "Pod", self.name):
                is_held = pod["metadata"]["labels"]["job-name"] in self.never_ready
                if pod["status"]["phase"] == "Pending" and not is_held:
                    ready = {"type": "Ready", "status": "True"}
                    with contextlib.suppress(Refused):
                        self.set_pod_status(pod, {"phase": "Running", "conditions": [ready]})
            with contextlib.suppress(KeyError):
                return is_so()
            return False

        try:
            wait_for(f"{self.name}: {what}", check)
        except TimeoutError:
            state = [*self.jobs().values(), *self.workloads().values(), *self.queues()]
            (self.cluster.folder / "objects.json").write_text(json.dumps(state, indent=1))
            raise

    def wait_until_running(self, *expected: str) -> None:
        """These Jobs of the main queue, and no others, hold quota and have all their pods ready."""

        def is_so() -> bool:
            jobs = self.jobs()
            holders = {
                name
                for name, it in self.workloads().items()
                if it["spec"]["queueName"] == "main"
                and "admission" in it.get("status", {})
                and not is_true(it, "Finished")
            }
            statuses = [jobs[name]["status"] for name in expected]
            return holders == set(expected) and all(it["ready"] == it["active"] for it in statuses)

        self.wait_for(f"only {', '.join(expected)} running", is_so)
