"""Plays jobs as bare Workloads, as their users and their reconciler would.

One finishes when it has held quota for its run time. An evicted one gives its quota back at once,
and runs from the start when it is admitted again.
"""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass
from math import inf

from tests.harness.api import Api, Conflict
from tests.harness.objects import KUEUE, Object
from tests.harness.team import is_true

from . import nodes, objects
from .journal import Step
from .model import Job
from .player import Observer, Player


@dataclass(frozen=True)
class Sighting:
    """The newest version of an unfinished Workload."""

    workload: Object
    # None while it holds no quota.
    runs_until: float | None


class WorkloadPlayer(Player):
    def __init__(self, api: Api, jobs: list[Job], admits: bool):
        """With `admits` it stands in for a controller, and admits each job whatever the quota."""
        super().__init__(api, jobs)
        self._admits = admits
        self._sightings: dict[Job, Sighting] = {}

    def _object_of(self, job: Job) -> Object:
        return objects.workload_of(job)

    def _observers(self) -> dict[tuple[str, str], Observer]:
        return {(KUEUE, "Workload"): self._observe}

    def _observe(self, workload: Object) -> None:
        job = self._jobs[workload["metadata"]["namespace"], workload["metadata"]["name"]]
        if is_true(workload, "Finished"):
            if self._sightings.pop(job, None):
                self.journal.record(Step.FINISHED, job)
            return
        before = self._sightings.get(job)
        runs_until = before.runs_until if before else None
        holds_quota = is_true(workload, "QuotaReserved")
        if holds_quota and runs_until is None:
            self.journal.record(Step.ADMITTED, job, nodes.pods_by_node(workload))
            runs_until = time.monotonic() + job.run_seconds
            if runs_until < inf:
                self._make_due_at(runs_until, job)
        elif not holds_quota and runs_until is not None:
            self.journal.record(Step.EVICTED, job)
            runs_until = None
        self._sightings[job] = Sighting(workload, runs_until)
        if self._answer(job):
            self._due.put(job)

    def _answer(self, job: Job) -> Object | None:
        """The Workload with the status that is due now, if any is."""
        seen = self._sightings.get(job)
        if not seen:
            return None
        status = seen.workload.get("status", {})
        if seen.runs_until is None:
            due = objects.admitted(status, job.queue) if self._admits else None
        elif is_true(seen.workload, "Evicted"):
            due = objects.released(status)
        else:
            due = objects.finished(status) if time.monotonic() >= seen.runs_until else None
        return seen.workload | {"status": due} if due else None

    def _write_status(self, job: Job) -> None:
        if workload := self._answer(job):
            # After a conflict, the watch brings the newer version and the job is due again.
            with contextlib.suppress(Conflict):
                self._api.replace_status(workload)
            self._count_write()
