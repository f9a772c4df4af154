"""What every load is made of: queues, and jobs that arrive in them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Shape:
    """What a job asks for."""

    name: str
    # Its pods share them equally.
    gpus: int
    pods: int = 1
    priority: int = 0
    needs_one_rack: bool = False


@dataclass(frozen=True)
class Queue:
    """A ClusterQueue, and a namespace of the same name with a LocalQueue."""

    name: str
    cohort: str


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    queue: Queue
    shape: Shape
    arrives_after: float
    run_seconds: float


@dataclass(frozen=True, kw_only=True)
class Scenario(ABC):
    cohorts: int = 1
    queues_per_cohort: int = 1
    # Both are for each queue, in GPUs.
    nominal_quota: int
    borrowing_limit: int | None = None
    has_fair_sharing: bool = False
    # Nodes hold exactly the GPUs of the quota, and the controller places each pod on one.
    has_topology: bool = False
    # The load creates batch/v1 Jobs and not Workloads, and the webhooks are registered.
    has_real_jobs: bool = False

    @abstractmethod
    def jobs(self) -> list[Job]:
        """In order of arrival, and the same in every run."""

    @abstractmethod
    def scaled(self, factor: float) -> Self: ...

    @property
    def cohort_quota(self) -> int:
        return self.queues_per_cohort * self.nominal_quota

    @property
    def total_quota(self) -> int:
        return self.cohorts * self.cohort_quota

    @property
    def queue_limit(self) -> int:
        if self.borrowing_limit is None:
            return self.cohort_quota
        return self.nominal_quota + self.borrowing_limit

    def queues(self) -> list[Queue]:
        return [
            Queue(f"c{cohort}-q{index}", f"c{cohort}")
            for cohort in range(self.cohorts)
            for index in range(self.queues_per_cohort)
        ]
