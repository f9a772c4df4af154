"""The clusters and jobs whose cost is measured, each as a function of its size."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from tests.harness.objects import GPU, KUEUE, Object, manifest

from . import logs, objects
from .logs import ONE_POD, Row, arrivals
from .objects import PREEMPTION, Amounts, cluster_queue, cohort, flavor, local_queue

SIMULATE = ("simulate", "-o", "json")


@dataclass(frozen=True)
class Case:
    manifests: list[Object]
    rows: list[Row] = field(default_factory=list)
    command: Sequence[str] = SIMULATE
    # The command is given a snapshot of the manifests in YAML, as it would be from a cluster.
    is_snapshot: bool = False


def fair(case: Case) -> Case:
    return replace(case, manifests=[*case.manifests, objects.FAIR_SHARING])


def names(stem: str, count: int) -> list[str]:
    return [f"{stem}{it}" for it in range(count)]


def one_cohort(queues: int, quota: Amounts, flavors: Sequence[str] = ("f",)) -> list[Object]:
    return [
        cluster_queue(it, quota, flavors, cohortName="all", preemption=PREEMPTION)
        for it in names("q", queues)
    ]


def wide(queues: int, jobs_each: int = 20, load: float = 1.1) -> Case:
    rows = arrivals(names("q", queues), jobs_each * queues, load * 32 * queues)
    return Case([flavor(), *one_cohort(queues, {GPU: 32})], rows)


def report(queues: int) -> Case:
    return replace(wide(queues, 5, 0.5), command=("simulate", "--report", "report.html"))


def deep(levels: int) -> Case:
    """60 queues, dealt over a chain of cohorts."""
    chain, queues = names("c", levels), names("q", 60)
    cohorts = [cohort(it, parent) for it, parent in zip(chain, [None, *chain], strict=False)]
    members = [
        cluster_queue(it, {GPU: 32}, cohortName=chain[index % levels], preemption=PREEMPTION)
        for index, it in enumerate(queues)
    ]
    return Case([flavor(), *cohorts, *members], arrivals(queues, 3000, 1.1 * 32 * 60))


def backlog(jobs: int) -> Case:
    queues = one_cohort(10, {GPU: 32, "cpu": 256, "memory": "2400Gi"})
    return Case([flavor(), *queues], arrivals(names("q", 10), jobs, 1.5 * 320, is_varied=True))


def flavors(count: int) -> Case:
    offered = names("f", count)
    queues = one_cohort(10, {GPU: 32}, offered)
    rows = arrivals(names("q", 10), 500 * count, 1.2 * 320 * count)
    return Case([*map(flavor, offered), *queues], rows)


def nodes(count: int, **spec: str) -> Case:
    machines = [flavor(nodeLabels={"pool": "a"}, **spec), *map(objects.node, range(count))]
    rows = arrivals(names("q", 10), 4 * count, 1.2 * 8 * count)
    return Case([*machines, *one_cohort(10, {GPU: count * 8 // 10})], rows)


def topology(count: int) -> Case:
    """A job of several pods requires a rack."""
    case = nodes(count, topologyName="t")
    levels = [{"nodeLabel": it} for it in (objects.RACK, objects.HOSTNAME)]
    rows = [replace(it, topology="rack") if it.pods > 1 else it for it in case.rows]
    return Case([manifest(KUEUE, "Topology", "t", spec={"levels": levels}), *case.manifests], rows)


def unscheduled(count: int) -> Case:
    """The quota is twice the nodes' GPUs, so many admitted jobs wait for nodes."""
    machines = [flavor(nodeLabels={"pool": "a"}), *map(objects.node, range(count))]
    rows = arrivals(names("q", 10), 8 * count, 2 * 8 * count)
    return Case([*machines, *one_cohort(10, {GPU: count * 16 // 10})], rows)


def with_failures(case: Case) -> Case:
    """One Node in ten stops being ready, each at its own time while jobs arrive."""
    machines = [it for it in case.manifests if it["kind"] == "Node"]
    failed = [
        objects.unready(it, at=1 + int(case.rows[-1].submit * index / len(machines)))
        for index, it in enumerate(machines)
        if index % 10 == 0
    ]
    return replace(case, manifests=[*case.manifests, *failed])


def namespaces(count: int) -> Case:
    """Each has a GPU quota that allows two pods."""
    model = flavor(nodeLabels={"nvidia.com/gpu.product": "NVIDIA-H100"})
    manifests = [model, cluster_queue("q", {GPU: 8 * count})]
    for it in names("n", count):
        spec = {"total": {"maxWorkers": 2}}
        quota = manifest("tensor-fusion.ai/v1", "GPUResourceQuota", "g", it, spec=spec)
        manifests += [local_queue("q", it), quota]
    queues = [f"{it}/q" for it in names("n", count)]
    return Case(manifests, arrivals(queues, 20 * count, 0.9 * 8 * count, ONE_POD))


def namespace_backlog(jobs: int) -> Case:
    manifests = [flavor(), *one_cohort(4, {GPU: 320, "cpu": 5120, "memory": "40960Gi"})]
    for it in names("q", 4):
        quota = manifest("v1", "ResourceQuota", "r", it, spec={"hard": {f"requests.{GPU}": 64}})
        manifests += [local_queue(it, it), quota]
    queues = [f"{it}/{it}" for it in names("q", 4)]
    return Case(manifests, arrivals(queues, jobs, 1.5 * 256, is_varied=True))


def local_queues(count: int) -> Case:
    """Jobs as manifests, in one ClusterQueue with admission fair sharing."""
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    sampling = {"usageHalfLifeTime": "1h", "usageSamplingInterval": "5m"}
    manifests = [flavor(), cluster_queue("q", {GPU: 8 * count}, admissionScope=scope)]
    manifests += [local_queue("q", it) for it in names("n", count)]
    manifests.append(objects.CONFIGURATION | {"admissionFairSharing": sampling})
    for index, it in enumerate(arrivals(names("n", count), 10 * count, 1.5 * 8 * count, ONE_POD)):
        manifests.append(objects.job(f"j{index}", it.queue, it.gpus, it.submit, it.duration))
    return Case(manifests)


def status(queues: int, each: int = 20) -> Case:
    """Workloads that differ in GPUs and memory, and all arrive at once."""
    manifests = [flavor(), *one_cohort(queues, {GPU: 32, "memory": "4000Gi"})]
    manifests += map(local_queue, names("q", queues))
    random = Random(1)
    for index in range(queues * each):
        requests: Amounts = {GPU: random.choice(ONE_POD), "memory": f"{random.randint(8, 500)}Gi"}
        seconds = random.randint(600, 7200)
        manifests.append(objects.workload(f"w{index}", f"q{index % queues}", requests, seconds))
    return Case(manifests, command=("status",))


def explain(queues: int) -> Case:
    return replace(status(queues, 50), command=("explain", f"default/w{50 * queues - 1}"))


def itp(archive: Path) -> Case:
    """100 weighted queues in ten cohorts, under two, under a root.

    They have 1,280 GPUs in all, which each cluster's queues get in proportion to its GPU-hours.
    """
    rows = logs.itp(archive, queues_per_cluster=10)
    used = Counter[str]()
    for row in rows:
        used[row.queue.partition("-")[0]] += row.gpus * row.duration
    manifests = [flavor(), *(cohort(it, "all") for it in names("half", 2))]
    for cluster in range(10):
        manifests.append(cohort(f"c{cluster}", f"half{cluster % 2}"))
        quota = {GPU: max(1, round(128 * used[f"q{cluster}"] / used.total()))}
        for index, name in enumerate(names(f"q{cluster}-", 10)):
            spec = {"preemption": PREEMPTION, "fairSharing": {"weight": 1 + index % 3}}
            manifests.append(cluster_queue(name, quota, ["f"], cohortName=f"c{cluster}", **spec))
    return Case(manifests, rows)


def scale(jobs: int) -> Case:
    """200 queues in 10 cohorts at 90% load, as in the simulator's benchmark `scale`."""
    queues = names("q", 200)
    manifests = [flavor()] + [
        cluster_queue(it, {GPU: 32}, cohortName=f"c{index % 10}", preemption=PREEMPTION)
        for index, it in enumerate(queues)
    ]
    random, now, rows = Random(1), 0.0, []
    sizes, submitters = (1, 1, 1, 1, 2, 2, 4, 8, 8, 16), queues + queues[:100]
    rate = 0.9 * 32 * len(queues) * len(sizes) / (sum(sizes) * logs.MEAN_SECONDS)
    for _ in range(jobs):
        now += random.expovariate(rate)
        seconds, is_urgent = (
            int(random.expovariate(1 / logs.MEAN_SECONDS)) + 1,
            random.random() < 0.1,
        )
        queue, gpus = random.choice(submitters), random.choice(sizes)
        rows.append(Row(queue, round(now, 3), seconds, gpus, 1, int(is_urgent)))
    return Case(manifests, rows)


def last_in_line(count: int) -> Case:
    """`explain` on a snapshot of 20 queues whose backlog lasts for days."""
    queues = names("q", 20)
    manifests = [flavor(), *(cluster_queue(it, {GPU: 64}, cohortName="all") for it in queues)]
    manifests += map(local_queue, queues)
    manifests += [
        objects.workload(f"w{it}", queues[it % 20], {GPU: 1 << it % 3}, 60 * (30 + it % 200))
        for it in range(count)
    ]
    return Case(manifests, command=("explain", f"default/w{count - 1}"), is_snapshot=True)
