"""Sends the webhooks reviews at and just past their limits, which must fit in the pod's memory.

It prints what each took as a Markdown table. It measures time, so CI does not run it.
"""

from __future__ import annotations

import argparse
import http.client
import json
import resource
import ssl
import time
from collections.abc import Callable
from pathlib import Path

from tests.harness.cluster import running_cluster
from tests.harness.objects import KUEUE, Object
from tests.harness.quotum import Quotum

MIB = 1 << 20
POD_MIB = 1024
# The allocator maps far more than it touches.
MAPPED = 4096 * MIB
# After this long an API server gives up on a conversion.
SECONDS = 30


def update_of_job(count: int) -> Object:
    variables = [{"name": f"V{at:07}", "value": "x"} for at in range(count)]
    pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a", "env": variables}]}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "a", "namespace": "a", "labels": {"kueue.x-k8s.io/queue-name": "q"}},
        "spec": {"suspend": True, "template": {"spec": pod}},
    }
    kind = {"group": "batch", "version": "v1", "kind": "Job"}
    return {"kind": kind, "operation": "UPDATE", "userInfo": {}, "object": job, "oldObject": job}


def list_of_queues(count: int) -> Object:
    queue = {
        "apiVersion": KUEUE,
        "kind": "LocalQueue",
        "metadata": {"name": "a", "namespace": "a"},
        "spec": {"clusterQueue": "q"},
    }
    return {"desiredAPIVersion": "kueue.x-k8s.io/v1beta1", "objects": [queue] * count}


CASES: list[tuple[str, str, int, Callable[[int], Object]]] = [
    ("An admission review", "/validate-batch-v1-job", 16 * MIB, update_of_job),
    ("A conversion review", "/convert", 128 * MIB, list_of_queues),
]


def filled(request: Callable[[int], Object], size: int) -> bytes:
    """A review of exactly this size, with as many items as fit."""

    def review(count: int) -> bytes:
        return json.dumps({"request": {"uid": "1", **request(count)}}).encode()

    each = len(review(2)) - len(review(1))
    return review((size - len(review(0))) // each).ljust(size)


def attempt(quotum: Quotum, path: str, body: bytes, expected: int) -> str:
    # The certificate is the controller's own, and this is not a test of it.
    tls = ssl.create_default_context()
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    server = http.client.HTTPSConnection(
        "127.0.0.1", quotum.webhook_port, timeout=SECONDS, context=tls
    )
    # This resets the peak.
    Path(f"/proc/{quotum.process.pid}/clear_refs").write_text("5")
    started = time.monotonic()
    server.request("POST", path, body, {"Content-Type": "application/json"})
    response = server.getresponse()
    answer, seconds = response.read(), time.monotonic() - started
    is_refused = b'"Failure"' in answer[:300] or b'"allowed":false' in answer[:300]
    if response.status != expected or is_refused:
        raise AssertionError(f"{path}: {response.status} {answer[:300]!r}")
    peak = quotum.memory_mib("VmHWM")
    if peak > POD_MIB:
        raise AssertionError(f"{path}: {peak} MiB")
    return f"{seconds:.2f} s, {peak:,} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quotum", help="a release build")
    binary = parser.parse_args().quotum
    print("| What | MiB | At it | One byte more |\n| --- | --- | --- | --- |")
    with running_cluster() as cluster:
        quotum = Quotum(cluster, binary)
        quotum.install()
        quotum.start()
        resource.prlimit(quotum.process.pid, resource.RLIMIT_DATA, (MAPPED, MAPPED))
        for what, path, limit, request in CASES:
            past = attempt(quotum, path, filled(request, limit + 1), 413)
            within = attempt(quotum, path, filled(request, limit), 200)
            print(f"| {what} | {limit // MIB} | {within} | {past} |", flush=True)


if __name__ == "__main__":
    main()
