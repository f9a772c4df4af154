"""A load of random jobs that ask for more than the quota, so that the cluster stays full.

A quick fill brings the demand up to `LOAD`, and Poisson arrivals then hold it there. The run ends
with jobs still running, since the drain would take longer than the load and measure an empty
cluster.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil
from random import Random
from typing import Self

from .model import Job, Scenario, Shape

SEED = 1
# The demand is a multiple of the quota.
LOAD = 1.1
URGENT_SHARE, URGENT_PRIORITY = 0.2, 100
# The API server takes this rate on two cores, beside a busy controller.
FILL_JOBS_PER_SECOND = 20


@dataclass(frozen=True, kw_only=True)
class Overload(Scenario):
    # Each shape has its share of the jobs.
    mix: Mapping[Shape, float]
    # Both are for the arrivals after the fill.
    jobs_per_second: float
    seconds: float

    def scaled(self, factor: float) -> Self:
        """With fewer or more queues, and so Nodes, for a shorter or longer time. Rates stay."""
        queues = max(2, round(self.queues_per_cohort * factor))
        return replace(self, queues_per_cohort=queues, seconds=self.seconds * factor)

    @property
    def fill_seconds(self) -> float:
        return self._jobs_in_demand / FILL_JOBS_PER_SECOND

    def jobs(self) -> list[Job]:
        random, queues = Random(SEED), self.queues()
        # A log-normal demand has a few queues far above their quota, and most below it.
        demands = [random.lognormvariate(0, 1) for _ in queues]
        # Little's law gives the run time at which the arrivals keep the demand level.
        mean_run_seconds = self._jobs_in_demand / self.jobs_per_second
        jobs = []
        for index, at in enumerate(self._arrivals(random)):
            (queue,) = random.choices(queues, demands)
            (shape,) = random.choices(list(self.mix), list(self.mix.values()))
            if random.random() < URGENT_SHARE:
                shape = replace(shape, priority=URGENT_PRIORITY)
            # No job ends during the fill, which would then fall short of the demand.
            seconds = max(0, self.fill_seconds - at) + random.expovariate(1 / mean_run_seconds)
            jobs.append(Job(f"{shape.name}-{index}", queue, shape, at, seconds))
        return jobs

    @property
    def _jobs_in_demand(self) -> int:
        gpus = sum(shape.gpus * share for shape, share in self.mix.items())
        return ceil(LOAD * self.total_quota * sum(self.mix.values()) / gpus)

    def _arrivals(self, random: Random) -> list[float]:
        times = [(index + 1) / FILL_JOBS_PER_SECOND for index in range(self._jobs_in_demand)]
        end = self.fill_seconds + self.seconds
        while (at := times[-1] + random.expovariate(self.jobs_per_second)) < end:
            times.append(at)
        return times
