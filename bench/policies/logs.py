"""Public logs as the jobs of one queue, or of ten teams. Only GPUs are counted."""

from __future__ import annotations

import csv
import gzip
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from ..growth import logs

QUEUE = "q"
# Each virtual cluster of Philly: its file, its GPUs, and its published window in milliseconds.
PHILLY = {
    "ee9e8c": ("trace2.csv", 512, range(1_447_169_000, 6_717_509_001)),
    "7f04ca": ("trace1.csv", 256, range(3_710_382_000, 8_980_722_001)),
    "2869ce": ("trace3.csv", 128, range(1_049_761_000, 6_320_101_001)),
    "0e4a51": ("trace4.csv", 256, range(336_938_000, 5_607_278_001)),
}


@dataclass(slots=True)
class Job:
    """One job. The fields are the columns of a trace."""

    queue: str
    submit: float
    duration: float
    gpus: int
    time_limit: int | None = None
    user: str | None = None


def with_limits(jobs: Iterable[Job], seed: int = 1) -> list[Job]:
    """Limits of 1 to 10 times each run, spread evenly over the logarithm."""
    random = Random(seed)
    return [replace(it, time_limit=int(it.duration * 10 ** random.random()) + 1) for it in jobs]


def philly(traces: Path, cluster: str) -> list[Job]:
    name, _, window = PHILLY[cluster]
    with (traces / "philly-vc" / name).open() as file:
        rows = [it for it in csv.DictReader(file) if int(it["submit_time"]) in window]
    return [
        Job(QUEUE, int(it["submit_time"]) / 1000, int(it["duration"]) / 1000, int(it["num_gpu"]))
        for it in rows
    ]


def theta_gpu(traces: Path) -> list[Job]:
    with gzip.open(traces / "thetagpu" / "data_thetagpu.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    first = min(float(it["submit_time"]) for it in rows)
    return [
        Job(
            QUEUE,
            float(it["submit_time"]) - first,
            round(float(it["run_time"]), 3),
            round(float(it["gpu_num"])),
            round(float(it["wall_time"])),
            it["user"],
        )
        for it in rows
    ]


def helios(traces: Path) -> list[Job]:
    """The larger of the two virtual clusters."""
    with (traces / "helios-venus" / "helios_venus_2vc_sept.csv").open() as file:
        rows = list(csv.DictReader(it for it in file if not it.startswith("#")))
    return [
        Job(
            QUEUE,
            int(it["submit_time"]) / 1e6,
            float(it["duration_s"]),
            int(it["num_chips"]),
            user=it["user"],
        )
        for it in rows
        if it["tenant"] == "vcvGl"
    ]


def itp(traces: Path) -> list[Job]:
    """Each cluster is a team."""
    rows = logs.itp(traces / "microsoft-itp" / "raw-traces.tar.gz", queues_per_cluster=1)
    return [Job(it.queue, it.submit, it.duration, it.gpus) for it in rows]


def synthetic(queues: int, count: int, busy_gpus: float) -> list[Job]:
    rows = logs.arrivals([f"q{it}" for it in range(queues)], count, busy_gpus)
    return with_limits(Job(it.queue, it.submit, it.duration, it.gpus) for it in rows)
