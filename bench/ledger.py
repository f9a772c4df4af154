"""Measures a year of the ledger: its size in etcd, its writes, and the time of a month's report.

Usage: python3 -m bench.ledger QUOTUM [--queues N] [--jobs N] [--year FILE]
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from bench.arguments import program
from tests.harness.cluster import REPOSITORY, Cluster, running_cluster
from tests.harness.objects import Object, manifest

MIB = 1 << 20
TARGET_MIB, TARGET_WRITES, TARGET_SECONDS = 100, 1, 2
# The API server compacts etcd every five minutes, up to the version of five minutes before.
HISTORY_SECONDS = 600
MARCH = ["--from", "2025-03-01", "--to", "2025-04-01"]


def play_year(queues: int, jobs: int, kept: Path | None) -> Any:
    if kept and kept.exists():
        return json.loads(kept.read_text())
    command = ["cargo", "bench", "--quiet", "--package=quotum-ledger", "--bench=year", "--"]
    text = subprocess.check_output([*command, str(queues), str(jobs), "365"], cwd=REPOSITORY)
    if kept:
        kept.write_bytes(text)
    return json.loads(text)


def etcd_mib(cluster: Cluster) -> float:
    """The size of etcd's database, without what it has only set aside in the file."""
    time.sleep(1)
    metrics = cluster.kubectl("get", "--raw=/metrics").splitlines()
    sizes = (it.split()[-1] for it in metrics if it.startswith("apiserver_storage_size_bytes"))
    return float(next(sizes)) / MIB


def store(cluster: Cluster, objects: list[Object], writes_per_second: float) -> None:
    """Stores the ledger, and as many earlier versions of its head as etcd would have."""
    cluster.api.create(manifest("v1", "Namespace", "kueue-system"))
    for it in objects:
        cluster.api.create(it)
    (head,) = (it for it in objects if it["metadata"]["name"] == "quotum-ledger")
    for version in range(math.ceil(HISTORY_SECONDS * writes_per_second)):
        cluster.api.patch(head, {"metadata": {"annotations": {"version": str(version)}}})


def report(cluster: Cluster, quotum: str, by: str) -> tuple[float, Any]:
    """The median time of five reports of March, and the last of them."""
    command = [quotum, "usage", f"--kubeconfig={cluster.kubeconfig}", *MARCH, f"--by={by}"]
    times = []
    for _ in range(5):
        started = time.monotonic()
        text = subprocess.check_output([*command, "--price=2", "--output=json"])
        times.append(time.monotonic() - started)
    return statistics.median(times), json.loads(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quotum", type=program)
    parser.add_argument("--queues", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=10_000_000)
    parser.add_argument("--year", type=Path, help="keeps the played year, or reads it again")
    options = parser.parse_args()
    year = play_year(options.queues, options.jobs, options.year)
    writes = year["writesPerSecond"]
    print(f"{len(year['objects'])} ConfigMaps, {year['running']:,} jobs running at the end")
    print(f"{writes:.3f} writes a second (target {TARGET_WRITES})")
    with running_cluster() as cluster:
        before = etcd_mib(cluster)
        store(cluster, year["objects"], writes)
        size = etcd_mib(cluster) - before
        print(f"{size:.1f} MiB of etcd (target {TARGET_MIB})")
        is_met = size <= TARGET_MIB and writes <= TARGET_WRITES
        for by in ["queue", "cohort,queue,namespace,model", "user,label:cost-centre"]:
            seconds, usage = report(cluster, options.quotum, by)
            print(f"March by {by}: {len(usage['rows']):,} rows in {seconds:.2f} s", end=" ")
            print(f"(target {TARGET_SECONDS}), {usage['gpuHours']:,.1f} GPU-hours")
            is_right = abs(usage["gpuHours"] - year["gpuHoursOfMarch"]) < 0.01 and not usage["gaps"]
            is_met &= is_right and seconds < TARGET_SECONDS
    print(f"The jobs themselves add up to {year['gpuHoursOfMarch']:,.1f} GPU-hours in March")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
