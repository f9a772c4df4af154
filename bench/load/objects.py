"""A scenario's queues and jobs as Kubernetes objects, and the statuses that the load writes."""

from __future__ import annotations

from datetime import UTC, datetime

from tests.harness.objects import GPU, KUEUE, Object, manifest

from . import nodes
from .model import Job, Queue, Scenario

FLAVOR, LOCAL_QUEUE, POD_SET = "h100", "main", "main"
# They give a pod template some weight, which counts in the memory before a backlog.
VARIABLES = [{"name": f"VARIABLE{index}", "value": f"{index:07}"} for index in range(8)]


def flavor(scenario: Scenario) -> Object:
    placed = {"nodeLabels": nodes.PRODUCT, "topologyName": nodes.TOPOLOGY}
    return manifest(KUEUE, "ResourceFlavor", FLAVOR, spec=placed if scenario.has_topology else {})


def objects_of(queue: Queue, scenario: Scenario) -> list[Object]:
    gpus = {"name": GPU, "nominalQuota": scenario.nominal_quota}
    if scenario.borrowing_limit is not None:
        gpus["borrowingLimit"] = scenario.borrowing_limit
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
    pod_set = {"name": POD_SET, "count": job.shape.pods, "template": _pod_template(job)}
    if job.shape.needs_one_rack:
        pod_set["topologyRequest"] = {"required": nodes.RACK}
    spec = {"queueName": LOCAL_QUEUE, "priority": job.shape.priority, "podSets": [pod_set]}
    return manifest(KUEUE, "Workload", job.name, job.queue.name, spec=spec)


def batch_job_of(job: Job) -> Object:
    """It is not suspended, since that is the webhook's work."""
    metadata = {"labels": {"kueue.x-k8s.io/queue-name": LOCAL_QUEUE}}
    pods = job.shape.pods
    spec = {"parallelism": pods, "completions": pods, "template": _pod_template(job)}
    return manifest("batch/v1", "Job", job.name, job.queue.name, metadata=metadata, spec=spec)


def _pod_template(job: Job) -> Object:
    gpus = {GPU: job.shape.gpus // job.shape.pods}
    container = {
        "name": "main",
        "image": "images.example/trainer:1",
        "args": ["--job", job.name],
        "env": VARIABLES,
        "resources": {"limits": gpus, "requests": gpus},
    }
    return {"spec": {"containers": [container], "restartPolicy": "Never"}}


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
