"""Bills the jobs that a real Kueue admits and preempts, with `--parts ledger` under its own role.

The ledger is killed meanwhile, and one job comes and goes while it is down.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

from tests.harness.cluster import Cluster, running_cluster
from tests.harness.controller import Controller
from tests.harness.handover import NAMESPACE, expect
from tests.harness.kueue import Kueue
from tests.harness.objects import Object
from tests.harness.quotum import manifests
from tests.harness.team import Team, create_flavor_and_classes, is_true
from tests.harness.waiting import wait_for

OWN_NAMESPACE = "quotum-system"
PARTS = ("--parts=ledger", f"--namespace={OWN_NAMESPACE}")
RUN_SECONDS = 8


def stamp(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class TimedTeam(Team):
    """Its pods say when they started and ended, as a kubelet's do."""

    def __init__(self, cluster: Cluster, name: str):
        super().__init__(cluster, name, has_webhooks=True)
        self.starts: dict[str, int] = {}
        self.finished_seconds = 0

    def set_pod_status(self, pod: Object, status: Object) -> None:
        now, name = int(time.time()), pod["metadata"]["name"]
        if status["phase"] == "Running":
            times: Object = {"startTime": stamp(self.starts.setdefault(name, now))}
        else:
            state = {"terminated": {"exitCode": 0, "finishedAt": stamp(now)}}
            container = {"name": "main", "image": "", "imageID": "", "ready": False, "state": state}
            times = {"containerStatuses": [container | {"restartCount": 0}]}
            self.finished_seconds += now - self.starts[name]
        super().set_pod_status(pod, status | times)

    def run_to_end(self, *jobs: str) -> None:
        time.sleep(RUN_SECONDS)
        for job in jobs:
            self.finish(job)
        self.wait_for(
            "their ends", lambda: all(is_true(self.workloads()[it], "Finished") for it in jobs)
        )


def install_ledger(cluster: Cluster, binary: str) -> Controller:
    command = [binary, "run", *PARTS]
    ledger = Controller(cluster, "ledger", command, {})
    cluster.apply(
        manifests(binary, *PARTS, f"--webhook-url=https://127.0.0.1:{ledger.webhook_port}")
    )
    command.append(f"--kubeconfig={cluster.kubeconfig_for(OWN_NAMESPACE, 'quotum')}")
    return ledger


def bill(cluster: Cluster, binary: str) -> Object:
    options = [f"--kubeconfig={cluster.kubeconfig}", f"--controller-namespace={OWN_NAMESPACE}"]
    command = [binary, "usage", *options, "--by=queue,user", "--output=json"]
    return dict(json.loads(subprocess.check_output(command)))


def wait_until_counted(cluster: Cluster) -> None:
    now = stamp(int(time.time()) + 1)
    query = ("get", "cm/quotum-ledger", "-n", OWN_NAMESPACE, "-ojsonpath={.data.until}")
    wait_for("the ledger to count", lambda: cluster.kubectl(*query) > now, seconds=90)


def play(cluster: Cluster, ledger: Controller, binary: str) -> None:
    team = TimedTeam(cluster, "team")
    team.add_queue("main", 4)
    team.submit("steady", "high")
    team.submit("victim", "low")
    team.wait_until_running("steady", "victim")
    victim_start = sum(team.starts[it["metadata"]["name"]] for it in team.pods("victim"))
    time.sleep(RUN_SECONDS)
    team.submit("urgent", "high")
    team.wait_for("the victim to stop", lambda: not team.pods("victim"))
    lost_seconds = 2 * time.time() - victim_start
    team.set_active("victim", False)
    team.wait_until_running("steady", "urgent")
    team.run_to_end("urgent")
    wait_until_counted(cluster)

    ledger.kill()
    team.submit("unseen", "high")
    team.wait_until_running("steady", "unseen")
    team.run_to_end("unseen")
    cluster.kubectl(
        "delete", "workload", "-n", team.name, team.workloads()["unseen"]["metadata"]["name"]
    )
    ledger.start()
    team.run_to_end("steady")
    cluster.kubectl("delete", "jobs", "--all", "-n", team.name)
    wait_until_counted(cluster)

    found = bill(cluster, binary)
    owned, lost = (round(found[it] * 3600) for it in ("ownedGpuHours", "lostGpuHours"))
    expect("owned GPU-seconds", owned, team.finished_seconds)
    # The test hears a little late that the victim's two pods have gone.
    expect(f"{lost} lost GPU-seconds, of {lost_seconds}", 0 <= lost_seconds - lost <= 6, True)
    expect("jobs and gaps", (found["jobs"], len(found["gaps"])), (4, 1))
    # The one replica's webhook was down when `unseen` was created.
    names = {(it["queue"], it["user"]): it["jobs"] for it in found["rows"]}
    expect("jobs by name", names, {("team-main", "admin"): 3, ("team-main", None): 1})
    print(f"{owned} owned and {lost} lost GPU-seconds: ok")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quotum")
    parser.add_argument("reference", type=Path, help="the folder that has upstream/crds/kueue")
    parser.add_argument("kueue", help="the binary of Kueue's controller")
    arguments = parser.parse_args()
    with running_cluster() as cluster:
        cluster.kubectl("create", "namespace", NAMESPACE)
        cluster.start_controller_manager()
        kueue = Kueue(cluster, arguments.kueue, {"namespace": NAMESPACE})
        kueue.install(arguments.reference)
        kueue.start()
        create_flavor_and_classes(cluster)
        ledger = install_ledger(cluster, arguments.quotum)
        ledger.start()
        play(cluster, ledger, arguments.quotum)
        log = cluster.log_of(ledger.name).read_text().splitlines()
        expect("warnings", [it for it in log if "WARN" in it or "ERROR" in it], [])


if __name__ == "__main__":
    main()
