"""Passing a cluster between Kueue and quotum, by the steps of docs/takeover.md."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from .cluster import Cluster
from .controller import Controller
from .kueue import Kueue
from .objects import manifest
from .quotum import Quotum
from .waiting import wait_for

NAMESPACE = "kueue-system"
LEASE = manifest("coordination.k8s.io/v1", "Lease", "c1f6bfd2.kueue.x-k8s.io", NAMESPACE)
REGISTRATIONS = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
# Longer than either controller holds back a status.
SETTLING_SECONDS = 4


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"{what}:\n  expected {expected}\n  found    {actual}")


def lease_holder(cluster: Cluster) -> str:
    return str(cluster.api.get(LEASE)["spec"].get("holderIdentity", ""))


def switch_to_quotum(quotum: Quotum) -> None:
    quotum.install()
    quotum.start()
    quotum.cluster.kubectl("delete", REGISTRATIONS, "--selector=app.kubernetes.io/name=kueue")


def switch_to_kueue(kueue: Kueue, reference: Path) -> None:
    # Kueue's CRD has no conversion, and an apply would leave the bundle that quotum wrote.
    patch = '--patch={"spec": {"conversion": null}}'
    kueue.cluster.kubectl("patch", "crd/admissionchecks.kueue.x-k8s.io", "--type=merge", patch)
    kueue.install(reference)
    kueue.start()
    kueue.cluster.kubectl("delete", REGISTRATIONS, "--selector=app.kubernetes.io/name=quotum")


def there_and_back(
    kueue: Kueue, quotum: Quotum, reference: Path
) -> list[tuple[Controller, Callable[[], None]]]:
    """Each leader in turn, with the operator's steps that start its successor."""
    return [
        (kueue, lambda: switch_to_quotum(quotum)),
        (quotum, lambda: switch_to_kueue(kueue, reference)),
    ]


def replace(leader: Controller, succeed: Callable[[], None]) -> None:
    holder = lease_holder(leader.cluster)
    leader.stop()
    succeed()
    wait_for("a new leader", lambda: lease_holder(leader.cluster) not in ("", holder))
