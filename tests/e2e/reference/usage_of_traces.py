"""Checks `quotum usage` and `quotum rightsize` on public job logs and on upstream's descriptors.

Usage: python3 -m tests.e2e.reference.usage_of_traces QUOTUM REFERENCE
"""

import csv
import io
import json
import math
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tests.harness.objects import GPU, KUEUE, as_list, manifest

WEEK = 7 * 24 * 3600
PHILLY = {"trace1": 256, "trace2": 512, "trace3": 128, "trace4": 256}
HELIOS = {"vcvgl": 160, "vcvly": 16}

# A queue, a submission and a duration in seconds, and GPUs.
Job = tuple[str, float, float, int]


def rows(lines: Iterable[str]) -> Iterable[dict[str, str]]:
    return csv.DictReader(line for line in lines if not line.startswith("#"))


def ask(quotum: str, arguments: list[str]) -> Any:
    return json.loads(subprocess.check_output([quotum, *arguments, "-o", "json"]))


def replay(
    quotum: str, command: list[str], quotas: dict[str, int], jobs: list[Job], **more: Any
) -> Any:
    items = [manifest(KUEUE, "ResourceFlavor", "gpu")]
    for name, gpus in quotas.items():
        flavors = [{"name": "gpu", "resources": [{"name": GPU, "nominalQuota": gpus}]}]
        spec = {"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}], **more}
        items.append(manifest(KUEUE, "ClusterQueue", name, spec=spec))
    with tempfile.TemporaryDirectory() as folder:
        queues, trace = Path(folder, "queues.json"), Path(folder, "jobs.csv")
        queues.write_text(json.dumps(as_list(items)))
        with trace.open("w", newline="") as file:
            csv.writer(file).writerows([("queue", "submit", "duration", "gpus"), *jobs])
        return ask(quotum, [*command, str(queues), "--trace", str(trace)])


def check_itp(quotum: str, archive: Path) -> None:
    jobs: list[Job] = []
    with tarfile.open(archive) as files:
        for member in files:
            if member.name.endswith(".csv") and (file := files.extractfile(member)):
                for row in rows(io.TextIOWrapper(file)):
                    submit, duration = float(row["submission_time"]), float(row["duration"])
                    jobs.append(
                        (member.name.removesuffix(".csv"), submit, duration, int(row["num_gpu"]))
                    )
    usage = replay(quotum, ["usage"], {job[0]: 100_000 for job in jobs}, jobs)
    print(f"ITP: {usage['jobs']:,} jobs, {usage['gpuHours']:,.1f} GPU-hours")
    assert (usage["jobs"], round(usage["gpuHours"], 1)) == (69_351, 1_632_719.7)

    # Too few GPUs, so that jobs borrow and are evicted. The bill comes from the stored ledger.
    sharing = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    quotas = {job[0]: 128 for job in jobs}
    dump = replay(quotum, ["simulate", "--objects"], quotas, jobs, **sharing)
    with tempfile.NamedTemporaryFile("w", suffix=".json") as stored:
        stored.write(json.dumps(dump))
        stored.flush()
        usage = ask(quotum, ["usage", stored.name])
    owned, borrowed, lost = (usage[f"{it}GpuHours"] for it in ["owned", "borrowed", "lost"])
    print(f"ITP, stored: {owned:,.1f} owned, {borrowed:,.1f} borrowed, {lost:,.1f} lost")
    assert (usage["jobs"], round(owned + borrowed, 1)) == (69_351, 1_632_719.7)
    assert borrowed > 0 and lost > 0 and not usage["gaps"]


def peak_without_waits(jobs: list[Job], start: float, end: float) -> int:
    within = [job for job in jobs if job[1] <= end and job[1] + job[2] > start]
    changes = sorted(
        it for _, at, length, gpus in within for it in [(at, gpus), (at + length, -gpus)]
    )
    peak = held = 0
    for _, change in changes:
        held += change
        peak = max(peak, held)
    return peak


def check_proposals(quotum: str, name: str, quotas: dict[str, int], jobs: list[Job]) -> None:
    answer = replay(quotum, ["rightsize", "--window", "7d"], quotas, jobs)
    end = max(job[1] for job in jobs)
    for quota, waits in zip(answer["quotas"], answer["waits"], strict=True):
        [gpus] = quota["resources"]
        present, peak, proposal = (int(gpus[it]) for it in ["quota", "peak", "proposal"])
        before, after = (waits[it]["meanWaitSeconds"] for it in ["present", "proposed"])
        print(f"{name} {quota['name']}: {present} GPUs, peak {peak}, {quota['reason']},", end=" ")
        print(f"proposal {proposal}, mean wait {before:.0f} s -> {after:.0f} s")
        is_hoarding = quota["policyState"] == "OutOfPolicy"
        by_window = min(present, math.ceil(peak * 100 / 80)) if is_hoarding else present
        assert by_window <= proposal <= present
        assert proposal == by_window or "rejected" in gpus
        assert after <= before + max(before / 10, 60)
        assert waits["proposed"]["finished"] == waits["present"]["finished"]
        assert is_hoarding or peak * 100 >= present * 80 or quota["reason"] == "JobsWaited"
        if before == 0:
            own = [job for job in jobs if job[0] == quota["name"]]
            earliest, latest = (
                peak_without_waits(own, end - it, end) for it in [WEEK, WEEK * 31 / 30]
            )
            assert earliest <= peak <= latest


def check_sample(quotum: str, folder: Path) -> None:
    first, _ = ask(quotum, ["rightsize", str(folder), "--until", "30d"])["quotas"]
    proposals = {it["name"]: it["proposal"] for it in first["resources"]}
    assert proposals["requests.cpu"] == "4300m", proposals


def main(quotum: str, reference: Path) -> None:
    traces = reference / "traces"
    check_sample(quotum, reference / "upstream/samples/usage-metrics-collector")
    check_itp(quotum, traces / "microsoft-itp/raw-traces.tar.gz")

    lines = (traces / "helios-venus/helios_venus_2vc_sept.csv").read_text().splitlines()
    helios = [
        (
            it["tenant"].lower(),
            int(it["submit_time"]) / 1e6,
            float(it["duration_s"]),
            int(it["num_chips"]),
        )
        for it in rows(lines)
    ]
    check_proposals(quotum, "Helios", HELIOS, helios)
    check_proposals(
        quotum, "Helios, oversized", {name: 1024 * gpus for name, gpus in HELIOS.items()}, helios
    )
    for name, gpus in PHILLY.items():
        lines = (traces / f"philly-vc/{name}.csv").read_text().splitlines()
        philly = [
            (name, int(it["submit_time"]) / 1e3, int(it["duration"]) / 1e3, int(it["num_gpu"]))
            for it in rows(lines)
        ]
        check_proposals(quotum, "Philly", {name: gpus}, philly)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
