"""Checks that the same jobs fare alike as rows of a trace and as Jobs, through the command line.

Usage: python3 -m tests.e2e.reference.rows_and_jobs QUOTUM REFERENCE
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

CASES = ["fault", "afs", "check", "ready"]


def ask(quotum: str, *arguments: str | Path) -> Any:
    return json.loads(subprocess.check_output([quotum, *arguments, "-o", "json"]))


def summary(quotum: str, *arguments: str | Path) -> Any:
    """The summary without its examples, since a Job's name has a namespace and a row's need not."""
    answer = ask(quotum, "simulate", *arguments)
    for group in answer["neverStarted"]:
        del group["examples"]
    return answer


def main(quotum: str, reference: str) -> None:
    folder = Path(reference, "findings", "rows")
    for case in CASES:
        cluster = folder / f"{case}.yaml"
        as_rows = summary(quotum, cluster, "--trace", folder / f"{case}.csv")
        as_jobs = summary(quotum, cluster, folder / f"{case}-jobs.yaml")
        assert as_rows == as_jobs, f"{case}: {as_rows} as rows, and {as_jobs} as Jobs"
        figures = {key: as_rows[key] for key in ["finished", "evictions", "meanWaitSeconds"]}
        print(f"{case}: rows and Jobs agree on {figures}")

    change = ["--change", folder / "fault-change.yaml", "--until", "10m", "--fail-on", "evictions"]
    plan = [quotum, "plan", folder / "fault-base.yaml", "--trace", folder / "fault.csv", *change]
    status = subprocess.run([str(it) for it in plan], capture_output=True, check=False).returncode
    assert status == 1, f"a change that loses every GPU passes with the status {status}"

    answer = ask(quotum, "explain", "default/pt", folder / "pytorch.yaml")
    kinds = {edit["kind"] for change in answer["changes"] for edit in change["edits"]}
    assert "PyTorchJob" in kinds and "Job" not in kinds, kinds


if __name__ == "__main__":
    main(*sys.argv[1:])
