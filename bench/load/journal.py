"""What happened to each job and when. A run only records, and the measures read it afterwards."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from .model import Job


class Step(Enum):
    SUBMITTED = auto()
    ADMITTED = auto()
    # All its pods exist. Only a real Job has any.
    STARTED = auto()
    EVICTED = auto()
    FINISHED = auto()


# What each step adds to the jobs that hold quota.
HOLDERS = dict.fromkeys(Step, 0) | {Step.ADMITTED: 1, Step.EVICTED: -1, Step.FINISHED: -1}


@dataclass(frozen=True)
class Entry:
    at: float
    step: Step
    job: Job
    # Only an admission on a topology has any.
    pods_by_node: Mapping[str, int]


class Journal:
    """A submission is timed as its request is sent, and any other step as the watch shows it."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.counts: Counter[Step] = Counter()
        self._lock = threading.Lock()

    def record(self, step: Step, job: Job, pods_by_node: Mapping[str, int] | None = None) -> None:
        with self._lock:
            self.entries.append(Entry(time.monotonic(), step, job, pods_by_node or {}))
            self.counts[step] += 1

    def times(self, step: Step) -> list[float]:
        return [it.at for it in self.entries if it.step is step]

    def last_times(self, step: Step) -> dict[Job, float]:
        return {it.job: it.at for it in self.entries if it.step is step}
