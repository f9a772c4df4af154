"""Plays jobs as batch/v1 Jobs, which Kubernetes' own Job controller runs.

There is no kubelet, so this marks a Job's pods Succeeded once they have existed for its run time.
"""

from __future__ import annotations

import time
from collections import defaultdict

from tests.harness.api import Api
from tests.harness.objects import Object
from tests.harness.team import is_true

from . import objects
from .journal import Step
from .model import Job
from .player import Observer, Player


class JobPlayer(Player):
    def __init__(self, api: Api, jobs: list[Job]):
        super().__init__(api, jobs)
        self._steps: dict[Job, Step] = {}
        self._pods: defaultdict[Job, dict[str, Object]] = defaultdict(dict)

    def _object_of(self, job: Job) -> Object:
        return objects.batch_job_of(job)

    def _observers(self) -> dict[tuple[str, str], Observer]:
        return {("batch/v1", "Job"): self._observe_job, ("v1", "Pod"): self._observe_pod}

    def _observe_job(self, batch_job: Object) -> None:
        """A Job counts as admitted while it may run, so one that no webhook suspends overdraws."""
        job = self._jobs[batch_job["metadata"]["namespace"], batch_job["metadata"]["name"]]
        if is_true(batch_job, "Complete"):
            step = Step.FINISHED
        else:
            step = Step.EVICTED if batch_job["spec"]["suspend"] else Step.ADMITTED
        # A Job that waits for its first admission looks like an evicted one.
        if step is not self._steps.get(job, Step.EVICTED):
            self._steps[job] = step
            self.journal.record(step, job)

    def _observe_pod(self, pod: Object) -> None:
        metadata = pod["metadata"]
        job = self._jobs[metadata["namespace"], metadata["labels"]["job-name"]]
        pods = self._pods[job]
        if metadata["name"] not in pods:
            pods[metadata["name"]] = pod
            if len(pods) == job.shape.pods:
                self.journal.record(Step.STARTED, job)
                self._make_due_at(time.monotonic() + job.run_seconds, job)

    def _write_status(self, job: Job) -> None:
        for pod in list(self._pods[job].values()):
            self._api.patch(pod, {"status": {"phase": "Succeeded"}}, "status")
            self._count_write()
