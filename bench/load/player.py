"""Plays a scenario's jobs against an API server, as their users and their reconciler would.

There are no Jobs or pods, only Workloads. One finishes when it has held quota for its run time.
An evicted one gives its quota back at once, and runs from the start when it is admitted again.
"""

from __future__ import annotations

import contextlib
import sched
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from queue import SimpleQueue

from tests.harness.api import Api, Conflict
from tests.harness.objects import KUEUE, Object
from tests.harness.team import is_true
from tests.harness.waiting import wait_for

from . import objects
from .journal import Journal, Step
from .scenarios import Job

# The requests in flight. They set how fast the load arrives once the server is the limit.
SUBMITTERS, STATUS_WRITERS = 4, 8
TICK_SECONDS = 0.002


@dataclass(frozen=True)
class Sighting:
    """The newest version of an unfinished Workload."""

    workload: Object
    # None while it holds no quota.
    runs_until: float | None


class Player(contextlib.AbstractContextManager["Player"]):
    def __init__(self, api: Api, jobs: list[Job], admits: bool):
        """With `admits` it stands in for a controller, and admits each job whatever the quota."""
        self.journal = Journal()
        self._api, self._admits = api, admits
        self._jobs = {(it.queue.name, it.name): it for it in jobs}
        self._unsubmitted = deque(jobs)
        self._sightings: dict[Job, Sighting] = {}
        self._alarms = sched.scheduler()
        self._due: SimpleQueue[Job | None] = SimpleQueue()
        self._stopped = threading.Event()
        self._failures: list[Exception] = []
        self._workers: list[threading.Thread] = []
        self._writes, self._writes_lock = 0, threading.Lock()

    def __enter__(self) -> Player:
        listing = self._api.listing(KUEUE, "Workload")
        # Nothing waits for this thread, since its read ends only with the API server.
        self._spawn(partial(self._watch, listing))
        self._workers += [self._spawn(self._write_statuses) for _ in range(STATUS_WRITERS)]
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        for _worker in self._workers:
            self._due.put(None)
        for worker in self._workers:
            worker.join()

    @property
    def writes(self) -> int:
        """Its own requests that the server has answered, with those that met a conflict."""
        return self._writes

    def start_submitting(self) -> None:
        submit = partial(self._submit, time.monotonic())
        self._workers += [self._spawn(submit) for _ in range(SUBMITTERS)]

    def play_until(self, is_over: Callable[[], bool]) -> None:
        """Jobs finish only during this call."""
        while not is_over():
            self._alarms.run(blocking=False)
            time.sleep(TICK_SECONDS)

    def check_running(self) -> None:
        """Raises what any of its threads has raised."""
        if self._failures:
            raise self._failures[0]

    def _spawn(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._failures.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _submit(self, started: float) -> None:
        while True:
            try:
                job = self._unsubmitted.popleft()
            except IndexError:
                return
            if self._stopped.wait(started + job.arrives_after - time.monotonic()):
                return
            self.journal.record(Step.SUBMITTED, job)
            self._api.create(objects.workload_of(job))
            self._count_write()

    def _watch(self, listing: Object) -> None:
        # The server refuses a watch while it fills its cache, and ends one that falls behind.
        while not self._stopped.is_set():
            for _, workload in wait_for("a watch", partial(self._api.changes_since, listing)):
                if self._stopped.is_set():
                    return
                metadata = workload["metadata"]
                listing["metadata"]["resourceVersion"] = metadata["resourceVersion"]
                self._observe(self._jobs[metadata["namespace"], metadata["name"]], workload)

    def _observe(self, job: Job, workload: Object) -> None:
        if is_true(workload, "Finished"):
            if self._sightings.pop(job, None):
                self.journal.record(Step.FINISHED, job)
            return
        before = self._sightings.get(job)
        runs_until = before.runs_until if before else None
        holds_quota = is_true(workload, "QuotaReserved")
        if holds_quota and runs_until is None:
            self.journal.record(Step.ADMITTED, job)
            runs_until = time.monotonic() + job.stream.run_seconds
            if runs_until < inf:
                self._alarms.enterabs(runs_until, 0, self._due.put, (job,))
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

    def _write_statuses(self) -> None:
        while (job := self._due.get()) and not self._stopped.is_set():
            if workload := self._answer(job):
                # After a conflict, the watch brings the newer version and the job is due again.
                with contextlib.suppress(Conflict):
                    self._api.replace_status(workload)
                self._count_write()

    def _count_write(self) -> None:
        with self._writes_lock:
            self._writes += 1
