"""Kueue's own controller outside the cluster, and what its release installs there."""

from __future__ import annotations

import base64
import shutil
from collections.abc import Sequence
from pathlib import Path

from .cluster import Cluster
from .controller import Controller
from .objects import KUEUE, Object, load_objects

# Kueue does not start without a certificate here, even with its metrics off.
METRICS_CERTIFICATE = Path("/etc/kueue/metrics/certs")
CONVERTED = {"ClusterQueue", "Cohort", "LocalQueue", "MultiKueueCluster", "Workload"}


def kueue_crds(reference: Path) -> list[Object]:
    files = sorted((reference / "upstream/crds/kueue").glob("*.yaml"))
    if not files:
        raise FileNotFoundError(f"{reference} has no CRDs in upstream/crds/kueue")
    return load_objects(*files)


def install_kueue_crds(cluster: Cluster, reference: Path) -> None:
    """Each is installed at one version, since more would need a conversion webhook."""
    crds = kueue_crds(reference)
    for spec in (it["spec"] for it in crds):
        spec["versions"] = [it for it in spec["versions"] if it["name"] == "v1beta2"]
    cluster.apply(crds)


class Kueue(Controller):
    def __init__(
        self,
        cluster: Cluster,
        binary: str,
        settings: Object | None = None,
        options: Sequence[str] = (),
    ):
        super().__init__(cluster, "kueue", [binary, *options], settings or {})
        certificates = cluster.folder / "kueue-certificate"
        for folder in (certificates, METRICS_CERTIFICATE):
            if not folder.exists():
                folder.mkdir(parents=True)
                shutil.copy(cluster.server_certificate, folder / "tls.crt")
                shutil.copy(cluster.server_key, folder / "tls.key")
        self.settings["webhook"]["certDir"] = str(certificates)
        self.settings["internalCertManagement"] = {"enable": False}
        self.settings["featureGates"] = {"VisibilityOnDemand": False}

    def install(self, reference: Path) -> None:
        """What its release installs for these kinds, with a URL in place of its Service."""
        crds = kueue_crds(reference)
        converted = [it for it in crds if it["spec"]["names"]["kind"] in CONVERTED]
        client = self.client_config("/convert")
        for crd in converted:
            webhook = {"clientConfig": {"url": client["url"]}, "conversionReviewVersions": ["v1"]}
            crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        self.cluster.apply(crds)
        self.register_webhooks()
        # Kueue adds the bundle itself, so the operator's apply does not own it.
        for crd in converted:
            patch = {"spec": {"conversion": {"webhook": {"clientConfig": client}}}}
            self.cluster.api.patch(crd, patch)

    def register_webhooks(self) -> None:
        mutating = self.registration("Mutating", "mutate", ["CREATE"])
        validating = self.registration("Validating", "validate", ["CREATE", "UPDATE"])
        self.cluster.apply([mutating, validating])

    def client_config(self, path: str) -> Object:
        authority = base64.b64encode(self.cluster.api.authority.read_bytes()).decode()
        return {"url": f"https://127.0.0.1:{self.webhook_port}{path}", "caBundle": authority}

    def registration(self, kind: str, verb: str, operations: list[str]) -> Object:
        def webhook(api_version: str, name: str) -> Object:
            group, version = api_version.split("/")
            resources = [f"{name}s"]
            if (verb, name) == ("validate", "workload"):
                resources.append("workloads/status")
            rule = {"apiGroups": [group], "apiVersions": [version], "resources": resources}
            path = f"/{verb}-{group.replace('.', '-')}-{version}-{name}"
            seen = ["CREATE", "UPDATE"] if name == "statefulset" else operations
            return {
                "name": f"{verb[0]}{name}.kb.io",
                "clientConfig": self.client_config(path),
                "rules": [rule | {"operations": seen}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            }

        queues_servers = "statefulset" in self.settings["integrations"]["frameworks"]
        kinds = [(KUEUE, it) for it in ("workload", "clusterqueue", "resourceflavor")]
        kinds += [("/v1", "pod"), ("apps/v1", "statefulset")] if queues_servers else []
        return {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": f"{kind}WebhookConfiguration",
            "metadata": {
                "name": f"kueue-{kind.lower()}-webhook-configuration",
                "labels": {"app.kubernetes.io/name": "kueue"},
            },
            "webhooks": [webhook(*it) for it in [("batch/v1", "job"), *kinds]],
        }
