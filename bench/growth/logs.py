"""The jobs that the shapes are given: seeded random ones, and those of Microsoft's ITP clusters."""

from __future__ import annotations

import csv
import io
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import mean

MEAN_SECONDS = 3600
GPUS_PER_POD = 8
ANY_SIZE, ONE_POD = (1, 1, 1, 2, 2, 4, 8, 8, 16, 32), (1, 2, 4, 8)


@dataclass(slots=True)
class Row:
    """One job. The fields are the columns of a trace."""

    queue: str
    submit: float
    duration: int
    gpus: int
    pods: int
    priority: int = 0
    cpu: int | None = None
    memory: str | None = None
    topology: str | None = None


def pods_for(gpus: int) -> int:
    return max(1, gpus // GPUS_PER_POD)


def arrivals(
    queues: Sequence[str],
    count: int,
    busy_gpus: float,
    sizes: Sequence[int] = ANY_SIZE,
    is_varied: bool = False,
) -> list[Row]:
    """Poisson arrivals that would keep `busy_gpus` busy, with some queues busier than others.

    One job in four has a higher priority. Varied jobs also differ in CPU and memory.
    """
    random, now, rows = Random(1), 0.0, []
    weights = [random.choice((0.3, 1, 1, 1.7)) for _ in queues]
    for queue in random.choices(queues, weights, k=count):
        now += random.expovariate(busy_gpus / (mean(sizes) * MEAN_SECONDS))
        gpus = random.choice(sizes)
        seconds = int(random.expovariate(1 / MEAN_SECONDS)) + 1
        priority = random.choice((0, 0, 0, 100))
        rows.append(row := Row(queue, round(now, 3), seconds, gpus, pods_for(gpus), priority))
        if is_varied:
            row.cpu, row.memory = gpus * random.randint(2, 12), f"{gpus * random.randint(8, 120)}Gi"
    return rows


def itp(archive: Path, queues_per_cluster: int) -> list[Row]:
    """Each cluster's jobs are dealt at random among its own queues, `q<cluster>-<number>`."""
    random, rows = Random(1), []
    with tarfile.open(archive) as files:
        for cluster in range(10):
            text = files.extractfile(f"cluster{cluster + 1:02}.csv")
            assert text, "a cluster's log is a plain file"
            for it in csv.DictReader(io.TextIOWrapper(text)):
                queue, gpus = (
                    f"q{cluster}-{random.randrange(queues_per_cluster)}",
                    int(it["num_gpu"]),
                )
                submit, seconds = float(it["submission_time"]), round(float(it["duration"]))
                rows.append(Row(queue, submit, seconds, gpus, 1))
    return sorted(rows, key=lambda it: it.submit)
