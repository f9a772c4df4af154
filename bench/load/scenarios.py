"""The loads: which queues exist, and which jobs arrive in them when.

The sizes of `baseline` and `wide` follow Kueue's own benchmark. The figures in
docs/measurements.md hold for these shapes only.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf

# Of each queue, in GPUs.
NOMINAL_QUOTA, BORROWING_LIMIT = 20, 100


@dataclass(frozen=True)
class Stream:
    """Equal jobs, which every queue receives at a steady rate."""

    name: str
    jobs: int
    gpus: int
    run_seconds: float
    seconds_apart: float = 0
    priority: int = 0


@dataclass(frozen=True)
class Queue:
    """A ClusterQueue, and a namespace of the same name with a LocalQueue."""

    name: str
    cohort: str


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    queue: Queue
    stream: Stream
    arrives_after: float


@dataclass(frozen=True)
class Scenario:
    cohorts: int
    queues_per_cohort: int
    streams: tuple[Stream, ...]
    # The jobs are all there before the controller starts, and the run ends with quota full.
    is_cold_start: bool = False
    # No two jobs fit together, so each admission answers the end of the job before.
    is_serial: bool = False

    @property
    def cohort_quota(self) -> int:
        return self.queues_per_cohort * NOMINAL_QUOTA

    def scaled(self, factor: float) -> Scenario:
        """With shorter or longer streams, of at least one job. Queues and rates stay."""
        streams = (replace(it, jobs=round(it.jobs * factor) or 1) for it in self.streams)
        return replace(self, streams=tuple(streams))

    def queues(self) -> list[Queue]:
        return [
            Queue(f"c{cohort}-q{index}", f"c{cohort}")
            for cohort in range(self.cohorts)
            for index in range(self.queues_per_cohort)
        ]

    def jobs(self) -> list[Job]:
        """In order of arrival."""
        jobs = [
            Job(f"{stream.name}-{index}", queue, stream, stream.seconds_apart * (index + 1))
            for queue in self.queues()
            for stream in self.streams
            for index in range(stream.jobs)
        ]
        return sorted(jobs, key=lambda it: (it.arrives_after, it.queue.name, it.name))

    def jobs_that_fit(self) -> int:
        """How many can hold quota at once, in a scenario with one stream."""
        (stream,) = self.streams
        offered = stream.jobs * self.queues_per_cohort
        return self.cohorts * min(offered, self.cohort_quota // stream.gpus)


SCENARIOS = {
    "handover": Scenario(
        cohorts=1,
        queues_per_cohort=1,
        streams=(Stream("whole", jobs=40, gpus=NOMINAL_QUOTA, run_seconds=0.3),),
        is_serial=True,
    ),
    "baseline": Scenario(
        cohorts=5,
        queues_per_cohort=6,
        streams=(
            Stream("small", jobs=350, gpus=1, run_seconds=0.2, seconds_apart=0.1, priority=50),
            Stream("medium", jobs=100, gpus=5, run_seconds=0.5, seconds_apart=0.5, priority=100),
            Stream("large", jobs=50, gpus=20, run_seconds=1.0, seconds_apart=1.2, priority=200),
        ),
    ),
    "backlog": Scenario(
        cohorts=10,
        queues_per_cohort=10,
        streams=(Stream("pending", jobs=200, gpus=8, run_seconds=inf),),
        is_cold_start=True,
    ),
    "wide": Scenario(
        cohorts=10,
        queues_per_cohort=100,
        streams=(
            Stream("small", jobs=35, gpus=1, run_seconds=0.15, seconds_apart=0.06, priority=50),
            Stream("medium", jobs=11, gpus=5, run_seconds=0.35, seconds_apart=0.3, priority=100),
            Stream("large", jobs=4, gpus=20, run_seconds=0.7, seconds_apart=0.7, priority=200),
        ),
    ),
}
