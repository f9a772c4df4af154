"""The threads that play a scenario's jobs: they submit, watch, and write what falls due."""

from __future__ import annotations

import contextlib
import sched
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue

from tests.harness.api import Api
from tests.harness.objects import Object
from tests.harness.waiting import wait_for

from .journal import Journal, Step
from .model import Job

# The requests in flight. They set how fast the load arrives once the server is the limit.
SUBMITTERS, STATUS_WRITERS = 4, 8
TICK_SECONDS = 0.002

Observer = Callable[[Object], None]


class Player(contextlib.AbstractContextManager["Player"]):
    def __init__(self, api: Api, jobs: list[Job]):
        self.journal = Journal()
        self._api = api
        self._jobs = {(it.queue.name, it.name): it for it in jobs}
        self._unsubmitted = deque(jobs)
        self._alarms = sched.scheduler()
        self._due: SimpleQueue[Job | None] = SimpleQueue()
        self._stopped = threading.Event()
        self._failures: list[Exception] = []
        self._workers: list[threading.Thread] = []
        self._writes, self._writes_lock = 0, threading.Lock()

    def __enter__(self) -> Player:
        for kind, observe in self._observers().items():
            # Nothing waits for this thread, since its read ends only with the API server.
            self._spawn(partial(self._watch, self._api.listing(*kind), observe))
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

    @abstractmethod
    def _object_of(self, job: Job) -> Object: ...

    @abstractmethod
    def _observers(self) -> dict[tuple[str, str], Observer]:
        """By the API version and the kind that each one watches."""

    @abstractmethod
    def _write_status(self, job: Job) -> None:
        """Called for a job that has fallen due."""

    def _make_due_at(self, at: float, job: Job) -> None:
        self._alarms.enterabs(at, 0, self._due.put, (job,))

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
            self._api.create(self._object_of(job))
            self._count_write()

    def _watch(self, listing: Object, observe: Observer) -> None:
        # The server refuses a watch while it fills its cache, and ends one that falls behind.
        while not self._stopped.is_set():
            for _, changed in wait_for("a watch", partial(self._api.changes_since, listing)):
                if self._stopped.is_set():
                    return
                listing["metadata"]["resourceVersion"] = changed["metadata"]["resourceVersion"]
                observe(changed)

    def _write_statuses(self) -> None:
        while (job := self._due.get()) and not self._stopped.is_set():
            self._write_status(job)

    def _count_write(self) -> None:
        with self._writes_lock:
            self._writes += 1
