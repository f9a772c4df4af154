"""Replays jobs under some policies, and reads the result."""

from __future__ import annotations

import csv
import json
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from statistics import mean
from typing import Any

from tests.harness.objects import GPU, Object

from ..growth.objects import cluster_queue, cohort, flavor
from .logs import QUEUE, Job

Policies = Mapping[str, str]


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    # The delays in seconds, by the GPUs of a job.
    delays: dict[int, list[float]]

    def mean_delay(self, gpus: int | None = None) -> float:
        return mean(self.delays[gpus]) if gpus else float(self.summary["meanDelaySeconds"])

    def worst_delay(self) -> float:
        return float(self.summary["maxDelaySeconds"])


def annotated(manifest: Object, policies: Policies) -> Object:
    annotations = {f"quotum.dev/{key}": value for key, value in policies.items()}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def one_queue(gpus: int, policies: Policies, strategy: str = "BestEffortFIFO") -> list[Object]:
    queue = cluster_queue(QUEUE, {GPU: gpus}, queueingStrategy=strategy)
    return [flavor(), annotated(queue, policies)]


def teams(jobs: Sequence[Job], gpus: int, policies: Policies, reclaim: str) -> list[Object]:
    """A cohort, whose GPUs the teams own in proportion to their GPU-hours."""
    used = Counter[str]()
    for job in jobs:
        used[job.queue] += round(job.gpus * job.duration)
    manifests, given, so_far = [flavor(), annotated(cohort("all", None), policies)], 0, 0
    for name, seconds in sorted(used.items()):
        so_far += seconds
        quota = round(gpus * so_far / used.total()) - given
        given += quota
        preemption = {"reclaimWithinCohort": reclaim}
        manifests.append(cluster_queue(name, {GPU: quota}, cohortName="all", preemption=preemption))
    return manifests


def write_jobs(jobs: Sequence[Job], folder: Path) -> None:
    with (folder / "trace.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[it.name for it in fields(Job)], *map(astuple, jobs)])


def write_manifests(manifests: Sequence[Object], folder: Path) -> list[str]:
    """Returns the arguments that replay the folder's jobs."""
    (folder / "manifests.json").write_text("\n".join(map(json.dumps, manifests)))
    return ["simulate", "manifests.json", "--trace", "trace.csv", "-o", "json"]


def replay(quotum: str, manifests: Sequence[Object], folder: Path) -> Result:
    command = [quotum, *write_manifests(manifests, folder), "--jobs", "jobs.csv"]
    summary = json.loads(
        subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
    )
    delays: dict[int, list[float]] = {}
    with (folder / "jobs.csv").open() as file:
        for job in csv.DictReader(file):
            if job["delay"]:
                delays.setdefault(round(float(job["gpus"])), []).append(float(job["delay"]))
    return Result(summary, delays)
