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
    yield "apiVersion: mokka.nvidia.com/v1alpha1\nkind: SGPUInventory\nmetadata: {name: lab}\n"
    yield f"spec: {{rackGroups: [{{id: a, count: {count}, profileRef: {{name: builtin-h100}}}}]}}\n"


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

    # As in a cluster, an inventory is refused by its own condition, which only `check` prints.
    verb = "check" if file.name == "fleet.yaml" else "simulate"
    started, command = time.monotonic(), [quotum, verb, str(queue), *map(str, inputs)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, preexec_fn=cap
    ) as process:
        lines = process.stdout or ()
        complaint = "".join(it for it in lines if re.search(f"{file.name}:|error:|panic", it))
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
