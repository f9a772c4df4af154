"""Checks the bootstrap against Open Data Hub's samples, and against the Nodes of a real cluster.

Usage: python3 -m tests.e2e.reference.bootstrap_samples QUOTUM REFERENCE
"""

from __future__ import annotations

import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml

from tests.harness.objects import GPU, Object, as_list, manifest

QUOTUM, REFERENCE = sys.argv[1], Path(sys.argv[2])
SAMPLES = REFERENCE / "upstream/samples/opendatahub-operator"
# As the trace's description gives them.
ALIBABA_GPUS = {
    "g2": 4392,
    "t4": 842,
    "g3": 312,
    "p100": 265,
    "v100m32": 204,
    "v100m16": 195,
    "a10": 2,
}


def quotum(*arguments: str | Path) -> str:
    """Any warning is a failure."""
    result = subprocess.run([QUOTUM, *arguments], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def saved(file: Path, objects: list[Object]) -> Path:
    file.write_text(json.dumps(as_list(objects)))
    return file


def the_sample_converts(folder: Path) -> None:
    home = {"namespace": "opendatahub"}
    entry = "controller_manager_config.yaml"
    data = {entry: (SAMPLES / entry).read_text()}
    platform = "components.platform.opendatahub.io/v1alpha1"
    objects = [
        manifest("v1", "ConfigMap", "kueue-manager-config", metadata=home, data=data),
        manifest("operators.coreos.com/v2", "OperatorCondition", "kueue-operator", metadata=home),
        manifest(platform, "Kueue", "default-kueue", spec={"managementState": "Unmanaged"}),
    ]
    file = saved(folder / "platform.json", objects)
    stored = json.loads(quotum("simulate", file, "--objects", "-ojson"))["items"]
    expected = yaml.safe_load((SAMPLES / "kueue-cluster-converted.yaml").read_text())
    (made,) = (it for it in stored if it["apiVersion"] == expected["apiVersion"])
    assert (made["metadata"]["name"], made["spec"]) == ("cluster", expected["spec"]), made


def node(row: dict[str, str]) -> Object:
    labels = {"kubernetes.io/hostname": row["sn"]}
    labels |= {"alibabacloud.com/gpu-card-model": row["model"]} if row["model"] else {}
    offer = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", GPU: row["gpu"]}
    status = {"allocatable": offer}
    return manifest("v1", "Node", row["sn"], metadata={"labels": labels}, status=status)


def gpus_by_flavor(objects: list[Object]) -> dict[str, int]:
    gpus: Counter[str] = Counter()
    for queue in (it for it in objects if it["kind"] == "ClusterQueue"):
        for flavor in (it for group in queue["spec"]["resourceGroups"] for it in group["flavors"]):
            quotas = (int(it["nominalQuota"]) for it in flavor["resources"] if it["name"] == GPU)
            gpus[flavor["name"]] += sum(quotas)
    return dict(+gpus)


def alibabas_gpus_are_all_there(folder: Path) -> None:
    with (REFERENCE / "traces/alibaba-gpu-2023/openb_node_list_all_node.csv").open() as rows:
        nodes = saved(folder / "nodes.json", [node(it) for it in csv.DictReader(rows)])
    queues, namespaces = folder / "queues.yaml", ["-nresearch", "-nprod", "-ndev"]
    for options in ["--by-model", "--topology", "--by-model --teams research=3,prod=5,dev=1"]:
        queues.write_text(quotum("bootstrap", nodes, *namespaces, *options.split()))
        gpus = gpus_by_flavor([it for it in yaml.safe_load_all(queues.read_text()) if it])
        assert gpus == ALIBABA_GPUS, (options, gpus)
        quotum("simulate", nodes, queues)
        quotum("check", "--strict", nodes, queues)


with tempfile.TemporaryDirectory() as scratch:
    the_sample_converts(Path(scratch))
    alibabas_gpus_are_all_there(Path(scratch))
print(f"The sample converts, and the flavors hold {sum(ALIBABA_GPUS.values())} GPUs")
