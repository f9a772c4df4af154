"""The figures of one run: times from its journal, and costs from the processes and the server."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import mean, median

from tests.harness.cluster import Cluster
from tests.harness.controller import Controller

from . import audit
from .journal import HOLDERS, Journal, Step
from .model import Scenario
from .overload import Overload
from .steady import Steady

Figures = dict[str, float]


@dataclass(frozen=True)
class Meters:
    """The control plane's running totals, without the writes of the load itself."""

    writes: int
    cpu_seconds: float

    @staticmethod
    def read(cluster: Cluster, own_writes: int) -> Meters:
        return Meters(cluster.writes() - own_writes, cluster.cpu_seconds())


def server_costs(before: Meters, after: Meters, workloads: int) -> Figures:
    return {
        "controller_writes_per_workload": (after.writes - before.writes) / workloads,
        "server_cpu_s": after.cpu_seconds - before.cpu_seconds,
    }


def controller_costs(controller: Controller) -> Figures:
    """Over the life of the process, so with its start."""
    return {
        "controller_cpu_s": controller.cpu_seconds(),
        "controller_peak_mib": controller.memory_mib("VmHWM"),
    }


def outcome(scenario: Scenario, journal: Journal, started: float) -> Figures:
    """`started` is when the controller was spawned for a cold start, or else the load began."""
    figures: Figures = {
        "workloads": journal.counts[Step.SUBMITTED],
        "admissions": journal.counts[Step.ADMITTED],
        "evictions": journal.counts[Step.EVICTED],
        "overdrafts": audit.overdrafts(scenario, journal),
    }
    if scenario.has_topology:
        figures["misplacements"] = audit.misplacements(journal)
    if isinstance(scenario, Steady) and scenario.is_cold_start:
        figures["first_admission_s"] = journal.times(Step.ADMITTED)[0] - started
        figures["quota_full_s"] = full_at(scenario, journal) - started
        return figures
    submitted = journal.last_times(Step.SUBMITTED)
    lateness = (at - started - job.arrives_after for job, at in submitted.items())
    figures["worst_lateness_s"] = max(lateness)
    if isinstance(scenario, Overload):
        figures["quota_used_percent"] = 100 * quota_used(scenario, journal, started)
    if isinstance(scenario, Steady):
        figures["wall_s"] = journal.times(Step.FINISHED)[-1] - started
        figures |= mean_waits(scenario, journal)
        figures |= handovers(journal) if scenario.is_serial else {}
    return figures


def handovers(journal: Journal) -> Figures:
    """From the end of each job to the admission of the next, and to its pods if it has any."""
    ends, figures = journal.times(Step.FINISHED), {}
    for name, step in (("median_handover_ms", Step.ADMITTED), ("median_to_pods_ms", Step.STARTED)):
        if idle := [at - end for end, at in zip(ends, journal.times(step)[1:], strict=False)]:
            figures[name] = median(idle) * 1000
    return figures


def mean_waits(scenario: Steady, journal: Journal) -> Figures:
    """For each stream, from a job's submission to the admission that it finished under."""
    submitted, admitted = journal.last_times(Step.SUBMITTED), journal.last_times(Step.ADMITTED)
    return {
        f"mean_wait_{stream.shape.name}_s": mean(
            at - submitted[job] for job, at in admitted.items() if job.shape is stream.shape
        )
        for stream in scenario.streams
    }


def full_at(scenario: Steady, journal: Journal) -> float:
    room = scenario.jobs_that_fit()
    for entry in journal.entries:
        room -= HOLDERS[entry.step]
        if room == 0:
            return entry.at
    raise ValueError("the quota was never full")


def quota_used(scenario: Overload, journal: Journal, started: float) -> float:
    """The mean share of the quota that is held, from the fill's end to the arrivals' end."""
    end = started + scenario.fill_seconds + scenario.seconds
    gpu_seconds = sum(
        HOLDERS[it.step] * it.job.shape.gpus * min(end - it.at, scenario.seconds)
        for it in journal.entries
        if it.at < end
    )
    return gpu_seconds / (scenario.total_quota * scenario.seconds)
