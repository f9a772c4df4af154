"""Prints what the scheduling policies do to waits, and what they cost, as Markdown tables.

It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from math import inf
from pathlib import Path

from ..arguments import program
from ..growth.runs import cpu_seconds
from . import logs, runs

HOUR = 3600
# The share of the GPUs that the timed jobs ask for on average.
BUSY = 0.95
SHORTEST_FIRST = {"order": "shortest-first"}
# The most for the mean wait and for the worst, as shares of Kueue's.
TARGETS = {"Philly ee9e8c": (0.45, 0.35), "ThetaGPU": (0.85, 0.7)}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def written(policies: runs.Policies) -> str:
    return ", ".join(f"`{key}: {value}`" for key, value in policies.items()) or "None"


def single_queues(traces: Path) -> Iterator[tuple[str, list[logs.Job], int, str]]:
    """Each log's name, its jobs, its GPUs and its `reserve-after`."""
    for cluster, (_, gpus, _) in logs.PHILLY.items():
        yield f"Philly {cluster}", logs.with_limits(logs.philly(traces, cluster)), gpus, "4d"
    yield "Philly ee9e8c, no limits", logs.philly(traces, "ee9e8c"), 512, "4d"
    yield "ThetaGPU", logs.theta_gpu(traces), 24, "1d"
    yield "Helios vcvGl", logs.with_limits(logs.helios(traces)), 160, "1d"
    yield "Helios vcvGl, no limits", logs.helios(traces), 160, "1d"


def one_queue(quotum: str, traces: Path, folder: Path) -> Iterator[bool]:
    header("Log", "GPUs", "`reserve-after`", "Mean wait", "Of Kueue's", "Worst wait", "Of Kueue's")
    for name, jobs, gpus, after in single_queues(traces):
        runs.write_jobs(jobs, folder)
        best_effort, strict, ours = (
            runs.replay(quotum, manifests, folder)
            for manifests in (
                runs.one_queue(gpus, {}),
                runs.one_queue(gpus, {}, "StrictFIFO"),
                runs.one_queue(gpus, SHORTEST_FIRST | {"reserve-after": after}),
            )
        )
        mean = ours.mean_delay() / min(best_effort.mean_delay(), strict.mean_delay())
        worst = ours.worst_delay() / best_effort.worst_delay()
        waits = f"{ours.mean_delay():,.0f} s", f"{ours.worst_delay() / HOUR:,.0f} h"
        row(name, gpus, f"`{after}`", waits[0], f"{mean:.2f}", waits[1], f"{worst:.2f}")
        most_mean, most_worst = TARGETS.get(name, (inf, inf))
        yield mean <= most_mean and worst <= most_worst


def teams(quotum: str, traces: Path, folder: Path) -> Iterator[bool]:
    header("ITP", "64-GPU jobs", "1-GPU jobs", "All jobs", "Utilisation", "Lost GPU-hours")
    jobs, results = logs.itp(traces), []
    runs.write_jobs(jobs, folder)
    reserving = {"reserve-after": "12h"}
    for policies in {}, reserving, {"reserve-after": "24h"}, reserving | {"min-run-time": "1h"}:
        result = runs.replay(quotum, runs.teams(jobs, 1280, policies, "Any"), folder)
        delays = (f"{result.mean_delay(it) / HOUR:.1f} h" for it in (64, 1, None))
        used, lost = result.summary["utilisation"], result.summary["lostGpuHours"]
        row(written(policies), *delays, f"{used:.1%}", f"{lost:,.0f}")
        results.append((result.mean_delay(64), used))
    (plain_delay, plain_used), (delay, used), *_ = results
    yield delay <= plain_delay / 2 and used >= plain_used - 0.03


def cost(quotum: str, count: int, folder: Path) -> Iterator[bool]:
    header(f"{count:,} jobs", "Policies", "Without", "With", "Ratio")
    for queues, gpus in (1, 512), (10, 1020):
        jobs = logs.synthetic(queues, count, BUSY * gpus)
        runs.write_jobs(jobs, folder)
        settings: list[runs.Policies] = [
            {},
            {"reserve-after": "1h"},
            {"reserve-after": "0s"},
            SHORTEST_FIRST | {"reserve-after": "10m"},
        ]
        manifests = (runs.teams(jobs, gpus, it, "Any") for it in settings)
        plain, *others = (
            cpu_seconds(quotum, runs.write_manifests(it, folder), folder) for it in manifests
        )
        for policies, seconds in zip(settings[1:], others, strict=True):
            times = f"{plain:.1f} s", f"{seconds:.1f} s", f"{seconds / plain:.1f}"
            row(f"{queues} queues" if queues > 1 else "1 queue", written(policies), *times)
            yield seconds <= 3 * plain


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quotum", type=program)
    parser.add_argument("--traces", type=Path, help="the folder of the public logs")
    parser.add_argument("--jobs", type=int, default=1_000_000, help="how many to time, or 0")
    options, are_met = parser.parse_args(), list[bool]()
    with tempfile.TemporaryDirectory() as name:
        if options.traces:
            are_met += one_queue(options.quotum, options.traces, Path(name))
            are_met += teams(options.quotum, options.traces, Path(name))
        if options.jobs:
            are_met += cost(options.quotum, options.jobs, Path(name))
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
