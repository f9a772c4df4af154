"""A scenario's queues and jobs as Kubernetes objects, and the statuses that the load writes."""

from __future__ import annotations

from datetime import UTC, datetime

from tests.harness.objects import GPU, KUEUE, Object, manifest

from .scenarios import BORROWING_LIMIT, NOMINAL_QUOTA, Job, Queue

FLAVOR, LOCAL_QUEUE, POD_SET = "h100", "main", "main"
# They give a pod template some weight, which counts in the memory before a backlog.
VARIABLES = [{"name": f"VARIABLE{index}", "value": f"{index:07}"} for index in range(8)]


def flavor() -> Object:
    return manifest(KUEUE, "ResourceFlavor", FLAVOR, spec={})


def objects_of(queue: Queue) -> list[Object]:
    gpus = {"name": GPU, "nominalQuota": NOMINAL_QUOTA, "borrowingLimit": BORROWING_LIMIT}
    group = {"coveredResources": [GPU], "flavors": [{"name": FLAVOR, "resources": [gpus]}]}
    spec = {
        "cohortName": queue.cohort,
        "namespaceSelector": {},
        "resourceGroups": [group],
        "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
    }
    return [
        manifest("v1", "Namespace", queue.name),
        manifest(KUEUE, "ClusterQueue", queue.name, spec=spec),
        manifest(KUEUE, "LocalQueue", LOCAL_QUEUE, queue.name, spec={"clusterQueue": queue.name}),
    ]


def workload_of(job: Job) -> Object:
    gpus = {GPU: job.stream.gpus}
    container = {
        "name": "main",
        "image": "images.example/trainer:1",
        "args": ["--job", job.name],
        "env": VARIABLES,
        "resources": {"limits": gpus, "requests": gpus},
    }
    pod = {"containers": [container], "restartPolicy": "Never"}
    spec = {
        "queueName": LOCAL_QUEUE,
        "priority": job.stream.priority,
        "podSets": [{"name": POD_SET, "count": 1, "template": {"spec": pod}}],
    }
    return manifest(KUEUE, "Workload", job.name, job.queue.name, spec=spec)


def finished(status: Object) -> Object:
    return _with_conditions(status, Finished=(True, "Succeeded"))


def released(status: Object) -> Object:
    """What a job's reconciler reports once the pods of an evicted job are gone."""
    return _with_conditions(
        {name: value for name, value in status.items() if name != "admission"},
        QuotaReserved=(False, "Pending"),
        Admitted=(False, "NoReservation"),
        Requeued=(True, "Preempted"),
    )


def admitted(status: Object, queue: Queue) -> Object:
    assignment = {"name": POD_SET, "count": 1, "flavors": {GPU: FLAVOR}}
    return _with_conditions(
        status | {"admission": {"clusterQueue": queue.name, "podSetAssignments": [assignment]}},
        QuotaReserved=(True, "QuotaReserved"),
        Admitted=(True, "Admitted"),
    )


def _with_conditions(status: Object, **changes: tuple[bool, str]) -> Object:
    conditions = {it["type"]: it for it in status.get("conditions", [])}
    for kind, (holds, reason) in changes.items():
        conditions[kind] = {
            "type": kind,
            "status": str(holds),
            "reason": reason,
            "message": reason,
            "lastTransitionTime": f"{datetime.now(UTC):%FT%TZ}",
        }
    return status | {"conditions": list(conditions.values())}
