"""Hands a busy cluster from a real Kueue to quotum and back, and checks that no job notices.

It does so twice: on Kueue's CRDs with both running, and by the steps of docs/takeover.md.
Then it hands over a StatefulSet that is edited, and last pod groups and StatefulSets on a topology.
"""

from __future__ import annotations

import argparse
import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import yaml

from tests.e2e.reference.takeover_of_pods import on_a_topology
from tests.harness.cluster import running_cluster
from tests.harness.controller import Controller
from tests.harness.handover import (
    NAMESPACE,
    SETTLING_SECONDS,
    expect,
    lease_holder,
    replace,
    there_and_back,
)
from tests.harness.kueue import Kueue, install_kueue_crds
from tests.harness.objects import GPU, KUEUE, Object
from tests.harness.quotum import Quotum
from tests.harness.team import Team, create_flavor_and_classes, is_true
from tests.harness.waiting import wait_for

PODS_READY_SECONDS = 25
# Both controllers read these.
SETTINGS: Object = {
    "namespace": NAMESPACE,
    "leaderElection": {"leaderElect": True, "resourceNamespace": NAMESPACE},
    "waitForPodsReady": {
        "timeout": f"{PODS_READY_SECONDS}s",
        "requeuingStrategy": {"backoffBaseSeconds": 30},
    },
}
UNDISTURBED = ("steady", "shrunk")
RUNNING = (*UNDISTURBED, "ending", "prey")


def versions(team: Team, names: tuple[str, ...]) -> dict[str, str]:
    """Of these Jobs, their Workloads and their pods."""
    jobs, workloads = team.jobs(), team.workloads()
    objects = [it for name in names for it in (jobs[name], workloads[name], *team.pods(name))]
    return {it["metadata"]["name"]: it["metadata"]["resourceVersion"] for it in objects}


def specs(team: Team) -> dict[str, tuple[str, Object]]:
    """A Workload that is thought out of sync is replaced, or has its pod sets rewritten."""
    workloads = team.workloads().items()
    return {name: (it["metadata"]["uid"], it["spec"]["podSets"]) for name, it in workloads}


def main_queue_statuses(team: Team) -> list[Object]:
    """The ClusterQueue's, then the LocalQueue's."""
    return [it["status"] for it in team.queues() if it["metadata"]["name"].endswith("main")]


def steady_statuses(team: Team) -> list[Object]:
    """Kueue's LocalQueue does not always count a preemptor as pending."""
    shared, local = main_queue_statuses(team)
    return [shared, local | {"pendingWorkloads": None}]


def fill(team: Team, leader: Controller) -> None:
    """Leaves ten GPUs in use, with a job in each state that a successor has to understand."""
    team.add_queue("main", 10)
    team.add_queue("spare", 2)
    team.submit("done", "high")
    team.submit("paused", "lowest")
    team.wait_until_running("done", "paused")
    team.finish("done")
    team.set_active("paused", False)
    team.submit("steady", "high", pods=3)
    team.wait_until_running("steady")
    team.finish("steady", pods=1)
    team.wait_for(
        "a pod reclaimed", lambda: team.workloads()["steady"]["status"]["reclaimablePods"]
    )
    for name, priority in (("ending", "high"), ("prey", "medium"), ("victim", "low")):
        team.submit(name, priority)
    team.wait_until_running("steady", "ending", "prey", "victim")
    team.submit("shrunk", "lowest", pods=4, shrinks=True)
    team.wait_until_running(*RUNNING, "victim")
    label = "kueue.x-k8s.io/priority-class=high"
    team.cluster.kubectl("label", "--overwrite", "-n", team.name, "job/shrunk", label)
    for name in ("older", "newer"):
        team.submit(name, "lowest")
        time.sleep(1.5)
    # By the end, the running jobs are older than the time that their pods have to get ready.
    if isinstance(leader, Kueue):
        team.never_ready.add("slow")
        team.submit("slow", "low", queue="spare")
        team.wait_for("a backoff", lambda: team.workloads()["slow"]["status"]["requeueState"])
        team.wait_for("its release", lambda: "admission" not in team.workloads()["slow"]["status"])
        team.never_ready.clear()
    else:
        time.sleep(PODS_READY_SECONDS)


def check_standby(team: Team, leader: Controller) -> None:
    """With the leader paused for less than its Lease, nobody else acts on a new Job."""
    with leader.frozen():
        team.submit("probe", "high", pods=1, queue="spare")
        time.sleep(SETTLING_SECONDS)
        expect("the standby made a Workload", "probe" in team.workloads(), False)
    team.wait_for("the leader to admit", lambda: team.jobs()["probe"]["status"]["ready"])
    team.finish("probe")
    team.wait_for("the probe to finish", lambda: is_true(team.workloads()["probe"], "Finished"))


def hand_over(
    team: Team, leader: Controller, succeed: Callable[[], None], fixture: Path | None = None
) -> None:
    """Stops the leader in the middle of a preemption, and sees its successor touch nothing."""
    cluster = team.cluster
    with cluster.frozen_controller_manager():
        team.submit("urgent", "highest")
        team.wait_for("the victim to be stopped", lambda: team.jobs()["victim"]["spec"]["suspend"])
        time.sleep(SETTLING_SECONDS)
        before = versions(team, (*RUNNING, "done")), specs(team), steady_statuses(team)
        holder = lease_holder(cluster)
        leader.stop()
        if fixture:
            save(team, fixture)
        succeed()
        team.wait_for("a new leader", lambda: lease_holder(cluster) not in ("", holder))
        time.sleep(SETTLING_SECONDS)
        expect("versions", versions(team, (*RUNNING, "done")), before[0])
        expect("Workloads", specs(team), before[1])
        expect("queue statuses", steady_statuses(team), before[2])
        expect("urgent started early", team.jobs()["urgent"]["spec"]["suspend"], True)


def drain(team: Team) -> None:
    """The successor evicts, releases and readmits what its predecessor admitted."""
    before, specs_before = versions(team, UNDISTURBED), specs(team)
    team.wait_until_running(*RUNNING, "urgent")
    team.submit("pressing", "highest")
    team.wait_until_running(*UNDISTURBED, "ending", "urgent", "pressing")
    template = team.jobs()["prey"]["spec"]["template"]["spec"]
    expect("a victim's steering", {"nodeSelector", "tolerations"} & template.keys(), set())

    running = ["ending", "urgent", "pressing"]
    for successor in ("prey", "victim", "older", "newer", "paused"):
        if successor == "paused":
            team.set_active("paused", True)
        team.finish(running.pop(0))
        running.append(successor)
        team.wait_until_running(*UNDISTURBED, *running)
        status = team.workloads()[successor]["status"]
        expect(f"resourceRequests of {successor}", status.get("resourceRequests"), None)
    if "slow" in specs_before:
        team.wait_for("the end of the backoff", lambda: team.jobs()["slow"]["status"]["ready"])
        state = team.workloads()["slow"]["status"]["requeueState"]
        expect("requeueState", state, {"count": 1})

    expect("versions", versions(team, UNDISTURBED), before)
    expect("Workloads", {name: specs(team)[name] for name in specs_before}, specs_before)
    team.set_active("shrunk", False)
    team.wait_until_running("steady", *running)
    expect("the restored parallelism", team.jobs()["shrunk"]["spec"]["parallelism"], 4)

    def counts() -> list[tuple[int, int]]:
        return [
            (it["admittedWorkloads"], it["pendingWorkloads"]) for it in main_queue_statuses(team)
        ]

    team.wait_for("the queues' counts", lambda: counts() == [(4, 0), (4, 0)])


def save(team: Team, file: Path) -> None:
    """Without what an API server makes anew, and in an order in which they can be created."""
    objects = [
        *team.cluster.api.items(KUEUE, "ResourceFlavor"),
        *team.cluster.api.items(KUEUE, "WorkloadPriorityClass"),
        *team.queues(),
        *team.jobs().values(),
        *sorted(team.workloads().values(), key=lambda it: it["metadata"]["creationTimestamp"]),
    ]
    for it in objects:
        for name in ("managedFields", "resourceVersion", "generation", "creationTimestamp"):
            it["metadata"].pop(name)
        if it["kind"] == "Job":
            del it["spec"]["selector"]
            for name in ("controller-uid", "batch.kubernetes.io/controller-uid"):
                del it["spec"]["template"]["metadata"]["labels"][name]
    lines = [yaml.safe_dump(it, default_flow_style=True, width=float("inf")) for it in objects]
    heading = "# What Kueue v0.19.2 left when it was stopped. Written by `takeover.py --save`.\n"
    file.write_text(heading + "".join(f"- {line}" for line in lines))


@contextlib.contextmanager
def control_plane(kueue: str, quotum: str) -> Iterator[tuple[Kueue, Quotum]]:
    with running_cluster() as cluster:
        cluster.kubectl("create", "namespace", NAMESPACE)
        cluster.start_controller_manager()
        yield Kueue(cluster, kueue, SETTINGS), Quotum(cluster, quotum, SETTINGS)


def side_by_side(kueue: Kueue, quotum: Quotum, reference: Path) -> None:
    install_kueue_crds(kueue.cluster, reference)
    kueue.start()
    wait_for("Kueue to lead", lambda: lease_holder(kueue.cluster))
    create_flavor_and_classes(kueue.cluster)
    for leader, standby in ((kueue, quotum), (quotum, kueue)):
        team = Team(kueue.cluster, f"from-{leader.name}", has_webhooks=False)
        standby.start()
        fill(team, leader)
        check_standby(team, leader)
        hand_over(team, leader, succeed=lambda: None)
        drain(team)
        print(f"side by side, {leader.name} to {standby.name}: ok", flush=True)


def by_the_manual(kueue: Kueue, quotum: Quotum, reference: Path, fixture: Path | None) -> None:
    kueue.install(reference)
    kueue.start()
    create_flavor_and_classes(kueue.cluster)
    for leader, succeed in there_and_back(kueue, quotum, reference):
        team = Team(kueue.cluster, f"from-{leader.name}", has_webhooks=True)
        fill(team, leader)
        hand_over(team, leader, succeed, fixture if leader is kueue else None)
        drain(team)
        older = ["admissionchecks", "clusterqueues", "cohorts", "localqueues"]
        kueue.cluster.kubectl("get", "-A", ",".join(f"{it}.v1beta1.kueue.x-k8s.io" for it in older))
        print(f"by the manual, from {leader.name}: ok", flush=True)


def with_a_server(kueue: Kueue, quotum: Quotum, reference: Path) -> None:
    cluster = kueue.cluster
    for controller in (kueue, quotum):
        controller.settings["integrations"] = {"frameworks": ["batch/job", "pod", "statefulset"]}
    kueue.install(reference)
    kueue.start()
    create_flavor_and_classes(cluster)
    team = Team(cluster, "served", has_webhooks=True)
    team.add_queue("main", 3)
    container = {"name": "main", "image": "serve", "resources": {"limits": {GPU: 1}}}
    labels = {"job-name": "s"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"replicas": 2, "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels}}
    metadata = {
        "name": "s",
        "namespace": team.name,
        "labels": {"kueue.x-k8s.io/queue-name": "main"},
    }
    server = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata}
    cluster.api.create(server | {"spec": spec | {"template": template}})

    def released(count: int) -> list[str]:
        def uids() -> list[str]:
            pods = cluster.api.items("v1", "Pod", team.name)
            return [it["metadata"]["uid"] for it in pods if not it["spec"].get("schedulingGates")]

        wait_for(f"{count} released pods", lambda: len(uids()) == count)
        team.wait_for("them to be ready", lambda: True)
        return uids()

    pods = released(2)
    for leader, succeed in there_and_back(kueue, quotum, reference):
        replace(leader, succeed)
        cluster.kubectl("annotate", "-n", team.name, "statefulset/s", f"after-{leader.name}=edited")
        if leader is kueue:
            for replicas in (3, 2):
                cluster.kubectl("scale", "-n", team.name, "statefulset/s", f"--replicas={replicas}")
                released(replicas)
        time.sleep(SETTLING_SECONDS)
        expect("the server's pods", released(2), pods)
        cluster.kubectl("delete", "-n", team.name, "pod/s-1")
        pods = released(2)
        print(f"with a server, from {leader.name}: ok", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quotum")
    parser.add_argument("reference", type=Path, help="the folder that has upstream/crds/kueue")
    parser.add_argument("kueue", help="the binary of Kueue's controller")
    parser.add_argument("--only", choices=["side-by-side", "manual", "server", "topology"])
    parser.add_argument(
        "--save", type=Path, metavar="FILE", help="keep the objects that Kueue left"
    )
    arguments = parser.parse_args()
    scenarios: dict[str, Callable[[Kueue, Quotum, Path], None]] = {
        "side-by-side": side_by_side,
        "manual": partial(by_the_manual, fixture=arguments.save),
        "server": with_a_server,
        "topology": on_a_topology,
    }
    for name, scenario in scenarios.items():
        if arguments.only in (None, name):
            with control_plane(arguments.kueue, arguments.quotum) as controllers:
                scenario(*controllers, arguments.reference)


if __name__ == "__main__":
    main()
