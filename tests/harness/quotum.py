"""`quotum run` outside the cluster, and the objects that it needs there."""

from __future__ import annotations

import json
import subprocess

from .cluster import Cluster
from .controller import Controller
from .objects import Object


def manifests(binary: str, *options: str) -> list[Object]:
    text = subprocess.check_output([binary, "manifests", "--output=json", *options])
    return list(json.loads(text)["items"])


class Quotum(Controller):
    def __init__(
        self, cluster: Cluster, binary: str, settings: Object | None = None, name: str = "quotum"
    ):
        super().__init__(cluster, name, [binary, "run"], settings or {})
        self._binary = binary

    def install_crds(self) -> None:
        """Installs no admission webhooks, so jobs have to be created suspended."""
        self.cluster.apply(manifests(self._binary, "--crds"))

    def install(self) -> None:
        """Installs everything, with webhooks that lead to this process."""
        self.cluster.apply(self._manifests())

    def register_webhooks(self) -> None:
        """Installs everything but the CRDs, so that those of the cluster stay."""
        self.cluster.apply(
            [it for it in self._manifests() if it["kind"] != "CustomResourceDefinition"]
        )

    def _manifests(self) -> list[Object]:
        return manifests(self._binary, f"--webhook-url=https://127.0.0.1:{self.webhook_port}")
