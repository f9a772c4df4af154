"""A controller as a process beside a control plane. quotum and Kueue read the same settings."""

from __future__ import annotations

import contextlib
import json
import re
import signal
import subprocess
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path

from . import processes
from .cluster import Cluster
from .objects import Object
from .waiting import wait_for


class Controller:
    process: subprocess.Popen[bytes]

    def __init__(self, cluster: Cluster, name: str, command: list[str], settings: Object):
        """`settings` are top-level fields of the Configuration, in place of the ones below."""
        self.cluster, self.name, self._command = cluster, name, command
        self.webhook_port, self._health_port = cluster.free_port(), cluster.free_port()
        self.settings: Object = {
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "integrations": {"frameworks": ["batch/job"]},
            "leaderElection": {"leaderElect": False},
            "webhook": {"host": "127.0.0.1", "port": self.webhook_port},
            "health": {"healthProbeBindAddress": f"127.0.0.1:{self._health_port}"},
            "metrics": {"bindAddress": "0"},
        } | settings

    def spawn(self) -> None:
        file = self.cluster.folder / f"{self.name}-configuration.json"
        file.write_text(json.dumps(self.settings))
        self.process = self.cluster.spawn(self.name, *self._command, "--config", file)

    def start(self) -> None:
        """Spawns the process, and waits for its readiness probe."""
        self.spawn()
        wait_for(f"{self.name} to be ready", self._is_ready)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(60)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def memory_mib(self, field: str) -> int:
        """A field of the process's status, such as VmRSS. It is 0 once the process has exited."""
        if self.process.poll() is not None:
            return 0
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return sum(map(int, re.findall(rf"{field}:\s+(\d+)", status))) // 1024

    def cpu_seconds(self) -> float:
        return processes.cpu_seconds(self.process.pid)

    def check_running(self) -> None:
        if self.process.poll() is not None:
            last_lines = self.cluster.log_of(self.name).read_text().splitlines()[-20:]
            raise RuntimeError("\n".join([f"{self.name} has exited:", *last_lines]))

    def _is_ready(self) -> bool:
        self.check_running()
        with contextlib.closing(HTTPConnection("127.0.0.1", self._health_port, timeout=5)) as probe:
            probe.request("GET", "/readyz")
            return probe.getresponse().status == 200
