"""The figures of one run: times from its journal, and costs from the processes and the server."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from statistics import mean, median

from tests.harness.cluster import Cluster
from tests.harness.controller import Controller

from .journal import Journal, Step
from .scenarios import BORROWING_LIMIT, NOMINAL_QUOTA, Queue, Scenario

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
        "evictions": journal.counts[Step.EVICTED],
        "overdrafts": overdrafts(scenario, journal),
    }
    admissions, ends = journal.times(Step.ADMITTED), journal.times(Step.FINISHED)
    if scenario.is_cold_start:
        figures["first_admission_s"] = admissions[0] - started
        figures["quota_full_s"] = full_at(scenario, journal) - started
        return figures
    figures["wall_s"] = ends[-1] - started
    if scenario.is_serial and len(ends) > 1:
        idle = (admission - end for end, admission in zip(ends, admissions[1:], strict=False))
        figures["median_handover_ms"] = median(idle) * 1000
    return figures | mean_waits(scenario, journal)


def mean_waits(scenario: Scenario, journal: Journal) -> Figures:
    """For each stream, from a job's submission to the admission that it finished under."""
    submitted, admitted = journal.last_times(Step.SUBMITTED), journal.last_times(Step.ADMITTED)
    return {
        f"mean_wait_{stream.name}_s": mean(
            at - submitted[job] for job, at in admitted.items() if job.stream is stream
        )
        for stream in scenario.streams
    }


# What each step adds to the jobs that hold quota.
HOLDERS = {Step.SUBMITTED: 0, Step.ADMITTED: 1, Step.EVICTED: -1, Step.FINISHED: -1}


def full_at(scenario: Scenario, journal: Journal) -> float:
    room = scenario.jobs_that_fit()
    for entry in journal.entries:
        room -= HOLDERS[entry.step]
        if room == 0:
            return entry.at
    raise ValueError("the quota was never full")


def overdrafts(scenario: Scenario, journal: Journal) -> int:
    """The admissions that left a queue or its cohort above its limit."""
    queues: Counter[Queue] = Counter()
    cohorts: Counter[str] = Counter()
    count = 0
    for entry in journal.entries:
        queue, gpus = entry.job.queue, HOLDERS[entry.step] * entry.job.stream.gpus
        queues[queue] += gpus
        cohorts[queue.cohort] += gpus
        count += entry.step is Step.ADMITTED and (
            queues[queue] > NOMINAL_QUOTA + BORROWING_LIMIT
            or cohorts[queue.cohort] > scenario.cohort_quota
        )
    return count
