"""Writes a case to files, and takes the CPU time of a binary on it."""

from __future__ import annotations

import csv
import json
import os
import resource
import signal
import subprocess
from dataclasses import astuple, fields
from math import inf
from pathlib import Path

from .logs import Row
from .shapes import Case

CAP_SECONDS = 90


def write(case: Case, folder: Path, quotum: str) -> list[str]:
    """Returns the arguments that run it in that folder."""
    folder.mkdir(parents=True, exist_ok=True)
    arguments = [*case.command, "snapshot.yaml" if case.is_snapshot else "manifests.json"]
    (folder / "manifests.json").write_text("\n".join(map(json.dumps, case.manifests)))
    if case.is_snapshot:
        dump = [quotum, "simulate", "manifests.json", "--until=0s", "--objects", "-o", "yaml"]
        (folder / "snapshot.yaml").write_bytes(subprocess.check_output(dump, cwd=folder))
    if case.rows:
        with (folder / "trace.csv").open("w", newline="") as file:
            csv.writer(file).writerows([[it.name for it in fields(Row)], *map(astuple, case.rows)])
        arguments += ["--trace", "trace.csv"]
    (folder / "arguments").write_text(" ".join(arguments))
    return arguments


def cpu_seconds(quotum: str, arguments: list[str], folder: Path) -> float:
    """Infinite for a run that reaches the cap."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))

    with (folder / "output").open("wb") as output:
        process = subprocess.Popen(
            [quotum, *arguments], cwd=folder, stdout=output, stderr=output, preexec_fn=cap
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode == -signal.SIGKILL:
        return inf
    if process.returncode:
        raise RuntimeError(f"{folder.name} failed: {(folder / 'output').read_text()[-1000:]}")
    return usage.ru_utime + usage.ru_stime
