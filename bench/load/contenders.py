"""The controllers that are measured, and the CRDs that they share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from tests.harness.cluster import Cluster
from tests.harness.kueue import Kueue
from tests.harness.objects import Object, load_objects
from tests.harness.quotum import Quotum, manifests

from .model import Scenario

QUOTUM, KUEUE, NO_CONTROLLER = "quotum", "Kueue", "No controller"
Contender = Callable[[Cluster, Object], Quotum | Kueue | None]

# So that neither its client's rate limit nor a lack of workers holds Kueue back.
KUEUE_SETTINGS: Object = {
    "clientConnection": {"qps": 100_000, "burst": 100_000},
    "controller": {
        "groupKindConcurrency": {
            "ClusterQueue.kueue.x-k8s.io": 5,
            "Job.batch": 5,
            "LocalQueue.kueue.x-k8s.io": 5,
            "Workload.kueue.x-k8s.io": 10,
        }
    },
}


def contenders(quotum: str, kueue: str | None) -> dict[str, Contender]:
    """By the headings of their columns."""
    found: dict[str, Contender] = {
        QUOTUM: lambda cluster, settings: Quotum(cluster, quotum, settings)
    }
    if kueue:
        found[KUEUE] = lambda cluster, settings: tuned_kueue(cluster, kueue, settings)
    return found | {NO_CONTROLLER: lambda _cluster, _settings: None}


def settings_for(scenario: Scenario) -> Object:
    """The fields of the Configuration that both controllers get."""
    strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
    fair = {"fairSharing": {"preemptionStrategies": strategies}}
    return fair if scenario.has_fair_sharing else {}


def tuned_kueue(cluster: Cluster, binary: str, settings: Object) -> Kueue:
    kueue = Kueue(cluster, binary, KUEUE_SETTINGS | settings, options=["--zap-log-level=error"])
    # quotum has no CRDs for MultiKueue, and Kueue does not start without them if it is on.
    installed = cluster.kubectl("get", "crds", "--output=name")
    kueue.settings["featureGates"]["MultiKueue"] = "multikueueclusters" in installed
    return kueue


def shared_crds(quotum: str, folder: Path | None) -> list[Object]:
    """Kueue's kinds from the folder's YAML files, or else as quotum defines them.

    Each keeps only its stored version, since the others would need a conversion webhook.
    """
    found = load_objects(*sorted(folder.glob("*.yaml"))) if folder else manifests(quotum, "--crds")
    crds = [
        it
        for it in found
        if it.get("kind") == "CustomResourceDefinition" and it["spec"]["group"] == "kueue.x-k8s.io"
    ]
    for spec in (it["spec"] for it in crds):
        spec["versions"] = [it for it in spec["versions"] if it["storage"]]
        spec.pop("conversion", None)
    return crds
