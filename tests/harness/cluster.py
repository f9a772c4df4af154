"""A real control plane on loopback, which the `control_plane` example of crates/cluster runs."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from . import processes
from .api import Api
from .objects import Object, as_list
from .waiting import Refused

REPOSITORY = Path(__file__).resolve().parents[2]
CARGO_RUN = [
    *("cargo", "run", "--quiet", "--locked", f"--manifest-path={REPOSITORY / 'Cargo.toml'}"),
    *("--package=quotum-cluster", "--example=control_plane"),
]


@contextlib.contextmanager
def running_cluster() -> Iterator[Cluster]:
    """etcd and an API server. After an exception, the folder with their logs is kept."""
    built = os.environ.get("QUOTUM_CONTROL_PLANE")
    # In a session of its own it does not get Ctrl-C, and so can clean up when its input closes.
    with (
        subprocess.Popen(
            [built] if built else CARGO_RUN,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as control_plane,
        contextlib.ExitStack() as clients,
    ):
        cluster = Cluster(control_plane, clients)
        try:
            yield cluster
        except Exception:
            cluster.keep_folder()
            print(f"The logs are in {cluster.folder}", file=sys.stderr)
            raise


class Cluster:
    def __init__(self, control_plane: subprocess.Popen[str], clients: contextlib.ExitStack):
        self._control_plane, self._clients = control_plane, clients
        self._one_command_at_a_time = threading.Lock()
        files = {name: Path(path) for name, path in self._read_answer().items()}
        self.folder, self.kubeconfig = files["folder"], files["kubeconfig"]
        self.server_certificate, self.server_key = files["serverCertificate"], files["serverKey"]
        self.api = Api(self.kubeconfig)
        self._kubectl = files["kubectl"]
        self._environment = os.environ | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "kubectl-cache"),
            "KUBERC": "off",
        }

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        command = [self._kubectl, *arguments]
        result = subprocess.run(
            command, input=stdin, env=self._environment, capture_output=True, text=True
        )
        if result.returncode != 0:
            raise Refused(f"kubectl {' '.join(map(str, arguments))}: {result.stderr}")
        return result.stdout

    def apply(self, objects: list[Object]) -> None:
        """A server-side apply that takes over any field. It returns once new CRDs are served."""
        text = json.dumps(as_list(objects))
        self.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", stdin=text)
        for spec in (it["spec"] for it in objects if it["kind"] == "CustomResourceDefinition"):
            (version,) = (it["name"] for it in spec["versions"] if it["storage"])
            self.api.path(f"{spec['group']}/{version}", spec["names"]["kind"])

    def spawn(self, name: str, *command: str | Path) -> subprocess.Popen[bytes]:
        """Starts a client of the cluster, which is killed before the cluster stops."""
        with self.log_of(name).open("ab") as log:
            process = subprocess.Popen(
                command, env=self._environment, stdout=log, stderr=subprocess.STDOUT
            )
        self._clients.enter_context(process)
        self._clients.callback(process.kill)
        return process

    def log_of(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def free_port(self) -> int:
        return int(self._command("free-port"))

    def writes(self) -> int:
        """The write requests so far, failed ones too, but for Leases and patches of ConfigMaps."""
        return int(self._command("count-writes"))

    def cpu_seconds(self) -> float:
        """What the running components of the control plane have used so far."""
        return sum(map(processes.cpu_seconds, processes.children(self._control_plane.pid)))

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        return Path(self._command(f"kubeconfig-for {namespace} {service_account}"))

    def restart(self, component: Literal["etcd", "api-server"]) -> None:
        """Kills it and starts it again. For the API server, this waits until it is ready."""
        self._command(f"restart-{component}")

    def start_controller_manager(self) -> None:
        self._command("start-controller-manager")

    @contextlib.contextmanager
    def frozen_controller_manager(self) -> Iterator[None]:
        self._command("freeze-controller-manager")
        try:
            yield
        finally:
            self._command("resume-controller-manager")

    def keep_folder(self) -> None:
        self._command("keep-folder")

    def _command(self, line: str) -> Any:
        with self._one_command_at_a_time:
            print(line, file=self._control_plane.stdin, flush=True)
            answer = self._read_answer()
        if "error" in answer:
            raise RuntimeError(f"{line}: {answer['error']}")
        return answer["result"]

    def _read_answer(self) -> Object:
        assert self._control_plane.stdout
        line = self._control_plane.stdout.readline()
        if not line:
            raise RuntimeError(f"the control plane ended with status {self._control_plane.wait()}")
        answer: Object = json.loads(line)
        return answer
