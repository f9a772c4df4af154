"""Gives quotum input at and just past each stated limit, under a cap on memory and time.

It prints what each took as a Markdown table. It measures time, so CI does not run it.
"""

from __future__ import annotations

import argparse
import gzip
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

MIB = 1 << 20
# Seconds of CPU and bytes of data, for input that is accepted and for input that is refused.
CAPS = {True: (180, 6144 * MIB), False: (10, 3072 * MIB)}
KUEUE = "---\napiVersion: kueue.x-k8s.io/v1beta2\n"
MOKKA = "---\napiVersion: mokka.nvidia.com/v1alpha1\n"
MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
HEADER = "queue,submit,duration,gpus,pods\n"
QUEUE = f"""{KUEUE}kind: ResourceFlavor
metadata: {{name: gpu}}
{KUEUE}kind: ClusterQueue
metadata: {{name: q}}
spec:
  namespaceSelector: {{}}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{{name: gpu, resources: [{{name: nvidia.com/gpu, nominalQuota: 1000000000}}]}}]
"""

Text = Iterator[str]


def padded(size: int) -> Text:
    yield MAP
    lines, rest = divmod(size - len(MAP), 64)
    yield from ("#" * 63 + "\n" for _ in range(lines))
    yield "#" * rest


def nested(levels: int) -> Text:
    yield f"{MAP}x: {'[' * (levels - 1)}{']' * (levels - 1)}\n"


def aliased(thousands: int) -> Text:
    yield f"{MAP}x: &x [{'0,' * 999}]\ny: [{'*x,' * thousands}]\n"


def cohorts(levels: int) -> Text:
    for at in range(1, levels):
        yield f"{KUEUE}kind: Cohort\nmetadata: {{name: c{at}}}\nspec: {{parentName: c{at - 1}}}\n"


def racks(count: int) -> Text:
    yield f"{MOKKA}kind: SGPUInventory\nmetadata: {{name: lab}}\n"
    yield f"spec: {{rackGroups: [{{id: a, count: {count}, profileRef: {{name: builtin-h100}}}}]}}\n"


def groups(count: int) -> Text:
    yield f"{MOKKA}kind: SGPUInventory\nmetadata: {{name: lab}}\nspec:\n  rackGroups:\n"
    for at in range(count):
        yield f"  - {{id: g{at}, count: 1, profileRef: {{name: builtin-h100}}}}\n"


def rack(nodes: int) -> Text:
    yield f"{MOKKA}kind: SGPURackProfile\nmetadata: {{name: p}}\nspec:\n"
    yield f"  rack: {{nodesPerRack: {nodes}}}\n  node:\n"
    yield "    gpus: {count: 16, model: {productName: G}, memory: {capacity: 1Gi}, pci: {}}\n"
    yield "    topology:\n      gpuSlots:\n"
    for at in range(16):
        yield f"      - {{index: {at}, pciAddress: '0000:{at:02}:00.0', rootComplex: pci0000:00}}\n"
    yield "".join(racks(1)).replace("builtin-h100", "p")


def replicas(count: int) -> Text:
    yield "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
    yield "integrations: {frameworks: [pod, leaderworkerset.x-k8s.io/leaderworkerset]}\n"
    yield f"{KUEUE}kind: LocalQueue\nmetadata: {{name: q}}\nspec: {{clusterQueue: q}}\n"
    yield "---\napiVersion: leaderworkerset.x-k8s.io/v1\nkind: LeaderWorkerSet\n"
    yield "metadata: {name: l, labels: {kueue.x-k8s.io/queue-name: q}}\n"
    template = "{size: 1, workerTemplate: {spec: {containers: [{name: a, image: a}]}}}"
    yield f"spec: {{replicas: {count}, leaderWorkerTemplate: {template}}}\n"


def rows(lines: int) -> Text:
    yield HEADER
    yield from (f"q,{at},60,1,1\n" for at in range(lines - 1))


def row(cells: str) -> Callable[[int], Text]:
    return lambda value: iter([HEADER, f"q,{cells.format(value)}\n"])


# What is limited, the file that tries it, the limit, and the file's text for a value.
CASES: list[tuple[str, str, int, Callable[[int], Text]]] = [
    ("Bytes in a file", "a.yaml", 512 * MIB, padded),
    ("Levels of nesting", "a.yaml", 128, nested),
    ("Thousands of aliased values", "a.yaml", 2000, aliased),
    ("Levels of cohorts", "a.yaml", 64, cohorts),
    ("Racks of 4 slots", "fleet.yaml", 25_000, racks),
    ("Groups of racks", "fleet.yaml", 64, groups),
    ("Nodes of 16 GPUs in a rack of 1 MiB", "fleet.yaml", 322, rack),
    ("Replicas of a LeaderWorkerSet", "a.yaml", 10_000, replicas),
    ("Lines in a packed trace", "a.csv.gz", 20_000_000, rows),
    ("Pods of a job", "a.csv", 1_000_000, row("0,60,{0},{0}")),
    ("GPUs of a job", "a.csv", 1_000_000_000, row("0,60,{},1")),
    ("Days in a duration", "a.csv", 36_525, row("0,{}d,1,1")),
    ("Days in an offset", "a.csv", 36_525, row("{}d,60,1,1")),
]


def attempt(quotum: str, file: Path, text: Text, is_within: bool) -> tuple[bool, str]:
    """Whether it ended as it should, and what it took."""
    with gzip.open(file, "wt", 1) if file.suffix == ".gz" else file.open("w") as out:
        out.writelines(text)
    (queue := file.with_name("queue.yaml")).write_text(QUEUE)
    inputs = [file] if file.suffix == ".yaml" else ["--trace", file]

    def cap() -> None:
        limits = resource.RLIMIT_CPU, resource.RLIMIT_DATA
        for limit, most in zip(limits, CAPS[is_within], strict=True):
            resource.setrlimit(limit, (most, most))

    # `simulate` would go on to bind the slots, which the fleet's benchmark measures.
    verb = "check" if file.name == "fleet.yaml" else "simulate"
    started, command = time.monotonic(), [quotum, verb, str(queue), *map(str, inputs)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, preexec_fn=cap
    ) as process:
        lines = process.stdout or ()
        alarming = re.compile(f"{file.name}:|error:|Inadmissible|panic")
        complaint = "".join(filter(alarming.search, lines))
        _, status, usage = os.wait4(process.pid, 0)
    cost = f"{time.monotonic() - started:.2f} s, {usage.ru_maxrss // 1024:,} MiB"
    is_right = os.WIFEXITED(status) and is_within == (not complaint) and "panic" not in complaint
    return is_right, cost if is_right else f"{cost}, status {status}: {complaint[:300]!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quotum", help="a release build")
    quotum, failures = parser.parse_args().quotum, 0
    print("| What | Limit | At it | One more |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for what, name, limit, text in CASES:
            file = Path(folder, name)
            results = [attempt(quotum, file, text(it), it == limit) for it in (limit, limit + 1)]
            failures += sum(not is_right for is_right, _ in results)
            print(f"| {what} | {limit:,} | {results[0][1]} | {results[1][1]} |", flush=True)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
