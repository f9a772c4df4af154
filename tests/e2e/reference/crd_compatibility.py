"""Checks our CRDs against Kueue's and Mokka's, and against their samples, on a real API server.

Usage: python3 -m tests.e2e.reference.crd_compatibility QUOTUM REFERENCE
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.harness.cluster import Cluster, running_cluster
from tests.harness.objects import Object, load_objects, manifest
from tests.harness.quotum import Quotum, manifests
from tests.harness.waiting import wait_for

QUOTUM, REFERENCE = sys.argv[1], Path(sys.argv[2])
KUEUE_CRDS = REFERENCE / "upstream/crds/kueue"
MOKKA_CRDS = REFERENCE / "upstream/crds/mokka"
MOKKA_SAMPLES = REFERENCE / "upstream/samples/mokka"
# What Mokka computes for its sample profile `example-a100`.
SAMPLE_REVISION = "8dedd3badbac1bae4245fdf818fa0dd26241d65e2a9d852ee83c152802e5072e"
MERGE_KEYWORDS = {
    "x-kubernetes-list-type": "atomic",
    "x-kubernetes-list-map-keys": None,
    "x-kubernetes-map-type": "granular",
}


def schema_differences(theirs: Object, ours: Object, path: str) -> Iterator[str]:
    """Where we would drop a field that upstream keeps, or merge one differently."""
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
        if spec["names"]["kind"] == "SGPURuntimePolicy":
            # The copy of Mokka's CRD is older than a policy's conditions.
            columns = [it for it in columns if it["name"] != "Accepted"]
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
    for file in sorted((REFERENCE / "upstream/samples").rglob("*.yaml")):
        if "kueue.x-k8s.io/" in file.read_text():
            for sample in load_objects(file):
                if sample["apiVersion"].startswith("kueue.x-k8s.io/") and sample["kind"] in kinds:
                    yield file, sample


def webhooks_answer(cluster: Cluster) -> bool:
    """Raises until the API server has each certificate authority that the samples need."""
    for kind in ("ClusterQueue", "Cohort", "LocalQueue"):
        namespace = "default" if kind == "LocalQueue" else None
        cluster.api.create(
            manifest("kueue.x-k8s.io/v1beta1", kind, "probe", namespace), dryRun="All"
        )
    return True


def read_back(cluster: Cluster, sample: Object) -> Object:
    """Creates the sample, reads it at its own version, and removes it."""
    if sample["kind"] in ("LocalQueue", "Workload"):
        namespace = sample["metadata"].setdefault("namespace", "default")
        if all(it["metadata"]["name"] != namespace for it in cluster.api.items("v1", "Namespace")):
            cluster.kubectl("create", "namespace", namespace)
    cluster.api.create(sample, fieldValidation="Strict")
    stored = cluster.api.get(sample)
    cluster.api.delete(sample)
    wait_for("its removal", lambda: not cluster.api.items(sample["apiVersion"], sample["kind"]))
    return stored


def fleet_is_settled(cluster: Cluster) -> bool:
    """The samples make seven racks, bind both Nodes, and fail the GPU of the second."""

    def get(kind: str) -> Any:
        return json.loads(cluster.kubectl("get", kind, "--output=json"))["items"]

    statuses = [it.get("status", {}) for it in get("sinv") + get("sgpur")]
    truths = [{it["status"] for it in status.get("conditions", [])} for status in statuses]
    gpus = [it["status"].get("allocatable", {}).get("nvidia.com/gpu") for it in get("nodes")]
    summaries = [it.get("status", {}).get("nodeIndexesSummary") for it in get("srpol")]
    return truths == [{"True"}] * 9 and gpus == ["1", "0"] and summaries == ["1"]


def is_quiet(cluster: Cluster) -> bool:
    """Whether nothing is written for longer than a status waits on a slow server."""
    writes = cluster.writes()
    time.sleep(6)
    return cluster.writes() == writes


def mokka_problems(crds: list[Object], whose: str) -> Iterator[str]:
    """The controller starts first, and has to pick the CRDs up."""
    with running_cluster() as cluster:
        Quotum(cluster, QUOTUM).start()
        for crd in crds:
            cluster.api.create(crd)
        wait_for("the CRDs", lambda: cluster.kubectl("api-resources", "-oname").count("sgpu") == 4)
        labels = {"mokka.nvidia.com/sgpu-node": "true", "mokka.nvidia.com/pool": "example"}
        for name in ("a", "b"):
            metadata = {"name": name, "labels": labels}
            cluster.api.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
        cluster.kubectl("apply", "--validate=strict", "-f", MOKKA_SAMPLES)
        wait_for(f"the fleet on {whose} CRDs", lambda: fleet_is_settled(cluster))

        for file in sorted(MOKKA_SAMPLES.glob("*.yaml")):
            stored = json.loads(cluster.kubectl("get", "--output=json", "-f", file))
            yield from lost_fields(load_objects(file)[0], stored, f"{file.name} on {whose} CRDs")
        racks = cluster.kubectl("get", "sgpur", "-lmokka.nvidia.com/inventory=example", "-ojson")
        if SAMPLE_REVISION not in racks:
            yield f"the sample profile has another revision on {whose} CRDs"
        # Mokka's CRD drops a policy's conditions, which must not be written again and again.
        if not any(is_quiet(cluster) for _ in range(3)):
            yield f"a settled fleet is still written to on {whose} CRDs"


def main() -> int:
    crds = manifests(QUOTUM, "--crds")
    problems: list[str] = []
    ours = [it for it in crds if it["spec"]["group"] == "mokka.nvidia.com"]
    plurals = [it["spec"]["names"]["plural"] for it in ours]
    theirs = [load_objects(MOKKA_CRDS / f"mokka.nvidia.com_{it}.yaml")[0] for it in plurals]
    for pair in zip(theirs, ours, strict=True):
        problems += crd_differences(*pair)
    problems += [*mokka_problems(ours, "our"), *mokka_problems(theirs, "Mokka's")]
    with running_cluster() as cluster:
        for crd in crds:
            if crd["spec"]["group"] == "kueue.x-k8s.io":
                file = KUEUE_CRDS / f"kueue.x-k8s.io_{crd['spec']['names']['plural']}.yaml"
                problems += crd_differences(load_objects(file)[0], crd)

        # Ours go over Kueue's, as in a takeover.
        cluster.kubectl("apply", "--server-side", "--field-manager=kueue", "-f", KUEUE_CRDS)
        controller = Quotum(cluster, QUOTUM)
        controller.install()
        controller.start()
        wait_for("the webhooks", lambda: webhooks_answer(cluster))

        found = list(samples({crd["spec"]["names"]["kind"] for crd in crds}))
        for file, sample in found:
            where = f"{file.relative_to(REFERENCE)}: {sample['kind']}"
            problems += lost_fields(sample, read_back(cluster, sample), where)
    count = len(found) + len(list(MOKKA_SAMPLES.glob("*.yaml")))
    print(*problems, f"{len(crds)} CRDs, {count} samples, {len(problems)} problems", sep="\n")
    return 1 if problems or not found else 0


if __name__ == "__main__":
    sys.exit(main())
