"""The part of takeover.py that hands over pod groups and StatefulSets which run on a topology."""

from __future__ import annotations

import time
from collections import Counter
from pathlib import Path

from tests.harness.cluster import Cluster
from tests.harness.handover import SETTLING_SECONDS, expect, replace, there_and_back
from tests.harness.kueue import Kueue
from tests.harness.objects import GPU, KUEUE, Object, manifest
from tests.harness.quotum import Quotum
from tests.harness.team import Team, is_true

HOST = "kubernetes.io/hostname"
PREFIX = "kueue.x-k8s.io/"
ROLE = f"{PREFIX}role-hash"
RACKS, HOSTS_IN_A_RACK = 4, 3
GROUP_SIZE = 2


def create_racks(cluster: Cluster) -> None:
    """Each host has one GPU, so two pods that are sent to one host show a mistake."""
    levels = [{"nodeLabel": "rack"}, {"nodeLabel": HOST}]
    cluster.api.create(manifest(KUEUE, "Topology", "racks", spec={"levels": levels}))
    spec = {"nodeLabels": {"gpu": "h100"}, "topologyName": "racks"}
    cluster.api.create(manifest(KUEUE, "ResourceFlavor", "h100", spec=spec))
    for index in range(RACKS * HOSTS_IN_A_RACK):
        name = f"host-{index}"
        node = manifest("v1", "Node", name)
        labels = {"gpu": "h100", "rack": f"r{index // HOSTS_IN_A_RACK}", HOST: name}
        node["metadata"]["labels"] = labels
        cluster.api.create(node)
        ready = {"type": "Ready", "status": "True"}
        status = {"allocatable": {GPU: 1, "pods": 10}, "conditions": [ready]}
        cluster.api.patch(node, {"status": status}, "status")
        cluster.api.patch(node, {"spec": {"taints": None}})


def template(owner: str) -> Object:
    """It has structures whose fields Kueue hashes in another order than the alphabet's."""
    container = {
        "name": "main",
        "image": "train",
        "resources": {"limits": {GPU: 1}},
        "ports": [{"name": "peers", "containerPort": 29500}],
    }
    toleration = {"key": "repair", "operator": "Equal", "value": "soon", "effect": "NoSchedule"}
    metadata = {
        "labels": {"job-name": owner},
        "annotations": {f"{PREFIX}podset-required-topology": "rack"},
    }
    return {"metadata": metadata, "spec": {"containers": [container], "tolerations": [toleration]}}


def create_member(team: Team, group: str, name: str) -> None:
    pod = template(group) | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"] |= {"name": name, "namespace": team.name}
    pod["metadata"]["labels"] |= {f"{PREFIX}queue-name": "main", f"{PREFIX}pod-group-name": group}
    pod["metadata"]["annotations"][f"{PREFIX}pod-group-total-count"] = str(GROUP_SIZE)
    team.cluster.api.create(pod)


def create_server(team: Team, name: str) -> None:
    spec = {
        "replicas": GROUP_SIZE,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"job-name": name}},
        "template": template(name),
    }
    server = manifest("apps/v1", "StatefulSet", name, team.name, spec=spec)
    server["metadata"]["labels"] = {f"{PREFIX}queue-name": "main"}
    team.cluster.api.create(server)


def released(team: Team, owner: str) -> list[Object]:
    """The live pods of a group or a StatefulSet, once all have lost their gates."""

    def live() -> list[Object]:
        pods = [it for it in team.pods(owner) if it["status"]["phase"] == "Running"]
        pods = [it for it in pods if "deletionTimestamp" not in it["metadata"]]
        return [it for it in pods if not it["spec"].get("schedulingGates")]

    team.wait_for(f"the pods of {owner}", lambda: len(live()) == GROUP_SIZE)
    return live()


def hosts(pods: list[Object]) -> list[str]:
    return sorted(it["spec"]["nodeSelector"][HOST] for it in pods)


def workloads(team: Team) -> list[Object]:
    return team.cluster.api.items(KUEUE, "Workload", team.name)


def state(team: Team) -> Object:
    """What a handover has to leave as it is."""
    pods = team.cluster.api.items("v1", "Pod", team.name)
    return {
        "pods": {it["metadata"]["uid"]: it["metadata"]["resourceVersion"] for it in pods},
        "admissions": {it["metadata"]["uid"]: it["status"]["admission"] for it in workloads(team)},
        "evictions": [it["status"].get("schedulingStats") for it in workloads(team)],
    }


def replace_a_pod_of_each(team: Team, group: str, server: str, suffix: str) -> None:
    """Each replacement has its predecessor's role and goes to its host."""
    before = released(team, group)
    team.set_pod_status(before[0], {"phase": "Failed", "conditions": None})
    create_member(team, group, f"{group}-{suffix}")
    after = released(team, group)
    expect(f"the hosts of {group}", hosts(after), hosts(before))
    roles = {it["metadata"]["annotations"][ROLE] for it in before + after}
    expect(f"the roles of {group}", len(roles), 1)

    before = released(team, server)
    team.cluster.api.delete(before[0])
    expect(f"the hosts of {server}", hosts(released(team, server)), hosts(before))


def on_a_topology(kueue: Kueue, quotum: Quotum, reference: Path) -> None:
    cluster = kueue.cluster
    for controller in (kueue, quotum):
        controller.settings["integrations"] = {"frameworks": ["batch/job", "pod", "statefulset"]}
    kueue.install(reference)
    kueue.start()
    create_racks(cluster)
    team = Team(cluster, "placed", has_webhooks=True)
    team.add_queue("main", RACKS * HOSTS_IN_A_RACK)
    # Kueue can miss a pod group that is created while its controllers are starting.
    team.wait_for("active queues", lambda: all(is_true(it, "Active") for it in team.queues()))
    owners: list[tuple[str, str]] = []
    for leader, succeed in there_and_back(kueue, quotum, reference):
        group, server = f"group-of-{leader.name}", f"server-of-{leader.name}"
        owners.append((group, server))
        for index in range(GROUP_SIZE):
            create_member(team, group, f"{group}-{index}")
        create_server(team, server)
        taken = Counter(
            host for pair in owners for it in pair for host in hosts(released(team, it))
        )
        expect("pods on one host", max(taken.values()), 1)
        team.wait_for("readiness", lambda: all(is_true(it, "PodsReady") for it in workloads(team)))
        time.sleep(SETTLING_SECONDS)

        before = state(team)
        replace(leader, succeed)
        time.sleep(SETTLING_SECONDS)
        expect("pods and admissions", state(team), before)
        for pair in owners:
            replace_a_pod_of_each(team, *pair, suffix=f"after-{leader.name}")
        expect("admissions", state(team)["admissions"], before["admissions"])
        print(f"on a topology, from {leader.name}: ok", flush=True)
