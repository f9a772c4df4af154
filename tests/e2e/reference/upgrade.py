"""Checks that a cut which the released quotum announced is made by this one, on its date.

Usage: python3 -m tests.e2e.reference.upgrade QUOTUM REFERENCE
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

KEY = "requests.nvidia.com/gpu"


def objects_after(quotum: str, dump: Path, until: str) -> dict[str, Any]:
    command = [quotum, "simulate", str(dump), "--until", until, "--objects", "-o", "json"]
    return {it["kind"]: it for it in json.loads(subprocess.check_output(command))["items"]}


def quota(objects: dict[str, Any]) -> int:
    [group] = objects["ClusterQueue"]["spec"]["resourceGroups"]
    return int(group["flavors"][0]["resources"][0]["nominalQuota"])


def main(quotum: str, reference: Path) -> None:
    dump = reference / "released/cdd6cb3-announced-cut.yaml"
    before, after = (objects_after(quotum, dump, it) for it in ["95h", "5d"])
    status = after["ResourceQuotaDescriptor"]["status"]
    print(f"{dump.name}: {quota(before)} GPUs, then {quota(after)}")
    assert (quota(before), quota(after)) == (64, 30)
    assert status["lastRightsizeTime"] == "2026-02-07T00:00:00Z", status
    assert (status["preRightsizeQuota"][KEY], status["maxUsedQuota"][KEY]) == ("64", "24"), status


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
