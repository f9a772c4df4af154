"""Checks our CRDs against Kueue's, and against its samples, on a real API server.

Usage: samples.py QUOTUM SHARED-FOLDER
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

QUOTUM, SHARED = sys.argv[1], Path(sys.argv[2]).resolve()
sys.dont_write_bytecode = True
sys.path.insert(0, str(SHARED / "acceptance"))

from cluster import KUEUE_CRDS, Cluster, Object, collection, free_port, path_of, read_yaml, wait_for

MERGE_KEYWORDS = {
    "x-kubernetes-list-type": "atomic",
    "x-kubernetes-list-map-keys": None,
    "x-kubernetes-map-type": "granular",
}


def schema_differences(theirs: Object, ours: Object, path: str) -> Iterator[str]:
    """Where we would drop a field that Kueue keeps, or merge one differently."""
    if ours.get("x-kubernetes-preserve-unknown-fields"):
        return
    for keyword, default in MERGE_KEYWORDS.items():
        if theirs.get(keyword, default) != ours.get(keyword, default):
            yield f"{path}: {keyword} differs"
    for name, field in theirs.get("properties", {}).items():
        if name in ours["properties"]:
            yield from schema_differences(field, ours["properties"][name], f"{path}.{name}")
        else:
            yield f"{path}.{name} is missing"
    for keyword in {"items", "additionalProperties"} & theirs.keys():
        yield from schema_differences(theirs[keyword], ours[keyword], f"{path}[]")


def crd_differences(theirs: Object, ours: Object) -> Iterator[str]:
    def outline(spec: Object) -> Object:
        (stored,) = (version for version in spec["versions"] if version["storage"])
        columns = stored.get("additionalPrinterColumns", [])
        return {
            "names": spec["names"],
            "scope": spec["scope"],
            "version": stored["name"],
            "subresources": stored.get("subresources", {}),
            "selectableFields": stored.get("selectableFields"),
            "columns": [(it["name"], it["jsonPath"], it.get("priority")) for it in columns],
            "schema": stored["schema"]["openAPIV3Schema"],
        }

    kind = ours["spec"]["names"]["kind"]
    expected, actual = outline(theirs["spec"]), outline(ours["spec"])
    yield from schema_differences(expected.pop("schema"), actual.pop("schema"), kind)
    yield from (f"{kind}: {key} differ" for key in expected if expected[key] != actual[key])


def lost_fields(sent: Any, read: Any, path: str) -> Iterator[str]:
    if isinstance(sent, dict) and isinstance(read, dict):
        for name, value in sent.items():
            yield from lost_fields(value, read.get(name), f"{path}.{name}")
    elif isinstance(sent, list) and isinstance(read, list) and len(sent) == len(read):
        for index, pair in enumerate(zip(sent, read, strict=True)):
            yield from lost_fields(*pair, f"{path}[{index}]")
    elif sent is not None and sent != read:
        yield f"{path}: sent {sent!r}, read {read!r}"


def samples(kinds: set[str]) -> Iterator[tuple[Path, Object]]:
    for file in sorted((SHARED / "upstream/samples").rglob("*.yaml")):
        if "kueue.x-k8s.io/" in file.read_text():
            for sample in read_yaml(file):
                if sample["apiVersion"].startswith("kueue.x-k8s.io/") and sample["kind"] in kinds:
                    yield file, sample


def webhooks_answer(cluster: Cluster) -> bool:
    """Raises until the API server has each certificate authority that the samples need."""
    for kind in ("ClusterQueue", "Cohort", "LocalQueue"):
        version = "kueue.x-k8s.io/v1beta1"
        path = collection(version, kind, "default" if kind == "LocalQueue" else None)
        probe = {"apiVersion": version, "kind": kind, "metadata": {"name": "probe"}}
        cluster.request("POST", f"{path}?dryRun=All", probe)
    return True


def read_back(cluster: Cluster, sample: Object) -> Object:
    """Creates the sample, reads it at its own version, and removes it."""
    if sample["kind"] in ("LocalQueue", "Workload"):
        namespace = sample["metadata"].setdefault("namespace", "default")
        if all(it["metadata"]["name"] != namespace for it in cluster.items("v1", "Namespace")):
            cluster.kubectl("create", "namespace", namespace)
    path = path_of(sample)
    cluster.request("POST", f"{path.rsplit('/', 1)[0]}?fieldValidation=Strict", sample)
    stored: Object = json.loads(cluster.request("GET", path))
    cluster.request("DELETE", path)
    wait_for(f"{path} removed", lambda: not cluster.items(sample["apiVersion"], sample["kind"]))
    return stored


def main() -> int:
    port = free_port()
    command = [QUOTUM, "manifests", f"--webhook-url=https://127.0.0.1:{port}", "--output=json"]
    manifests = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    crds = [it for it in json.loads(manifests)["items"] if it["kind"] == "CustomResourceDefinition"]
    problems: list[str] = []
    with Cluster() as cluster:
        for crd in crds:
            if crd["spec"]["group"] == "kueue.x-k8s.io":
                file = KUEUE_CRDS / f"kueue.x-k8s.io_{crd['spec']['names']['plural']}.yaml"
                problems += crd_differences(read_yaml(file)[0], crd)

        # Ours go over Kueue's, as in a takeover.
        cluster.kubectl("apply", "--server-side", "--field-manager=kueue", "-f", KUEUE_CRDS)
        file = cluster.dir / "manifests.json"
        file.write_bytes(manifests)
        cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", file)
        cluster.start_controller(QUOTUM, {"webhook": {"host": "127.0.0.1", "port": port}})
        wait_for("the webhooks", lambda: webhooks_answer(cluster))

        found = list(samples({crd["spec"]["names"]["kind"] for crd in crds}))
        for file, sample in found:
            where = f"{file.relative_to(SHARED)}: {sample['kind']}"
            problems += lost_fields(sample, read_back(cluster, sample), where)
    print(*problems, f"{len(crds)} CRDs, {len(found)} samples, {len(problems)} problems", sep="\n")
    return 1 if problems or not found else 0


if __name__ == "__main__":
    sys.exit(main())
