"""A load in which every queue receives the same jobs at the same times."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

from .model import Job, Scenario, Shape


@dataclass(frozen=True)
class Stream:
    """Equal jobs, which every queue receives at a steady rate."""

    shape: Shape
    jobs: int
    run_seconds: float
    seconds_apart: float = 0


@dataclass(frozen=True, kw_only=True)
class Steady(Scenario):
    streams: tuple[Stream, ...]
    nominal_quota: int = 20
    borrowing_limit: int | None = 100
    # The jobs are all there before the controller starts, and the run ends with quota full.
    is_cold_start: bool = False
    # No two jobs fit together, so each admission answers the end of the job before.
    is_serial: bool = False

    def scaled(self, factor: float) -> Self:
        """With shorter or longer streams, of at least one job. Queues and rates stay."""
        streams = (replace(it, jobs=round(it.jobs * factor) or 1) for it in self.streams)
        return replace(self, streams=tuple(streams))

    def jobs(self) -> list[Job]:
        jobs = [
            Job(
                f"{stream.shape.name}-{index}",
                queue,
                stream.shape,
                arrives_after=stream.seconds_apart * (index + 1),
                run_seconds=stream.run_seconds,
            )
            for queue in self.queues()
            for stream in self.streams
            for index in range(stream.jobs)
        ]
        return sorted(jobs, key=lambda it: (it.arrives_after, it.queue.name, it.name))

    def jobs_that_fit(self) -> int:
        """How many can hold quota at once, in a scenario with one stream."""
        (stream,) = self.streams
        offered = stream.jobs * self.queues_per_cohort
        return self.cohorts * min(offered, self.cohort_quota // stream.shape.gpus)
