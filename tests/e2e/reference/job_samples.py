"""Checks that Kueue's sample of each kind of job is admitted with the right pod sets.

Usage: python3 -m tests.e2e.reference.job_samples QUOTUM REFERENCE [FOLDER-OF-CRDS]

Given a folder with the CRDs of the jobs' own projects, it also starts and stops each of their
samples on a real API server.
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from tests.harness.cluster import REPOSITORY, Cluster, running_cluster
from tests.harness.kueue import install_kueue_crds
from tests.harness.objects import KUEUE, Object, as_list, load_objects, manifest
from tests.harness.quotum import Quotum
from tests.harness.waiting import wait_for

QUOTUM, REFERENCE = sys.argv[1], Path(sys.argv[2])
SAMPLES = REFERENCE / "upstream/samples/kueue"
DESCRIPTIONS = REPOSITORY / "crates/api/src/jobs/built_in.json"
RACK = "cloud.provider.com/topology-rack"
# Each Workload's pod sets. A pod group's are named by hash, which shows as a star.
EXPECTED = {
    "jobs/sample-job.yaml": ["main:3"],
    "jobs/sample-job-partial-admission.yaml": ["main:20"],
    "jobs/sample-jobset.yaml": ["workers:1 driver:1"],
    "jobs/sample-pytorchjob.yaml": ["master:1 worker:1"],
    "jobs/sample-tfjob.yaml": ["ps:1 worker:2"],
    "jobs/sample-xgboostjob.yaml": ["master:1 worker:2"],
    "jobs/sample-paddlejob.yaml": ["worker:2"],
    "jobs/sample-jaxjob.yaml": ["worker:2"],
    "jobs/sample-mpijob.yaml": ["launcher:1 worker:2"],
    "jobs/ray-job-sample.yaml": ["head:1 small-group:1 submitter:1"],
    "jobs/ray-cluster-sample.yaml": ["head:1 small-group:1"],
    "pods-kueue/kueue-pod.yaml": ["main:1"],
    "pods-kueue/kueue-pod-group.yaml": ["*:2"],
    "serving-workloads/sample-deployment.yaml": ["main:1"] * 3,
    "serving-workloads/sample-hami.yaml": ["main:1"],
    "serving-workloads/sample-statefulset.yaml": ["main:3"],
    "serving-workloads/sample-leaderworkerset.yaml": ["leader:1 worker:2"] * 2,
    "serving-workloads/sample-leaderworkerset-tas.yaml": ["leader:1 worker:2"] * 2,
    "tas/sample-job-required.yaml": ["main:10"],
    "tas/sample-job-preferred.yaml": ["main:40"],
    "tas/sample-job-unconstrained.yaml": ["main:10"],
    "admin/shared-quota-sample-job.yaml": ["main:1"],
    "admission-fs/lq-a-simple-job.yaml": ["main:1"],
    "admission-fs/lq-b-simple-job.yaml": ["main:1"],
}
# The sample for HAMi counts on this: its amounts are for each GPU, and its quota is for all.
PER_GPU: Object = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "integrations": {"frameworks": ["deployment"]},
    "resources": {
        "transformations": [
            {
                "input": f"nvidia.com/{name}",
                "strategy": "Replace",
                "multiplyBy": "nvidia.com/gpu",
                "outputs": {f"nvidia.com/total-{name}": 1},
            }
            for name in ("gpucores", "gpumem")
        ]
    },
}


def queues(job: Object) -> list[Object]:
    """Room for the job, under the queue's name that it uses."""
    name = job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]
    room = {"cpu": "1000", "memory": "10Ti", "nvidia.com/gpu": "100", "example.com/gpu": "100"}
    quotas = [{"name": resource, "nominalQuota": amount} for resource, amount in room.items()]
    group = {"coveredResources": list(room), "flavors": [{"name": "f", "resources": quotas}]}
    flavor: Object = {"nodeLabels": {"pool": "f"}}
    objects = [
        manifest(KUEUE, "ResourceFlavor", "f", spec=flavor),
        manifest(
            KUEUE, "ClusterQueue", "q", spec={"namespaceSelector": {}, "resourceGroups": [group]}
        ),
        manifest(KUEUE, "LocalQueue", name, "default", spec={"clusterQueue": "q"}),
    ]
    if name.startswith("tas-"):
        levels = ["cloud.provider.com/topology-block", RACK, "kubernetes.io/hostname"]
        flavor["topologyName"] = "t"
        meta = {"name": "n", "labels": dict.fromkeys(levels, "n") | {"pool": "f"}}
        objects += [
            manifest(
                KUEUE, "Topology", "t", spec={"levels": [{"nodeLabel": level} for level in levels]}
            ),
            {"apiVersion": "v1", "kind": "Node", "metadata": meta, "status": {"allocatable": room}},
        ]
    return objects


def simulate(objects: list[Object]) -> list[Object]:
    command = [QUOTUM, "simulate", "-", "--until=1s", "--objects", "-o", "json"]
    text = json.dumps(as_list(objects))
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return list(json.loads(done.stdout)["items"])


def admitted(objects: list[Object]) -> list[str]:
    found = []
    for workload in (it for it in objects if it["kind"] == "Workload"):
        is_group = "kueue.x-k8s.io/is-group-workload" in workload["metadata"].get("annotations", {})
        sets = workload.get("status", {}).get("admission", {}).get("podSetAssignments", [])
        found.append(" ".join(f"{'*' if is_group else it['name']}:{it['count']}" for it in sets))
    return found


def check_live(cluster: Cluster, job: Object, expected: list[str]) -> None:
    """No webhook is registered, so the job is sent as the simulator's has left it."""
    (prepared,) = (it for it in simulate([job]) if it["kind"] == job["kind"])
    # One sample has `cpu: 0.5`, which its own CRD takes only as text.
    job = job | {"spec": json.loads(json.dumps(prepared["spec"]), parse_float=str)}
    job["metadata"] = {"name": "j", "namespace": "default", "labels": job["metadata"]["labels"]}
    cluster.api.create(job)
    wait_for("admission", lambda: admitted(cluster.api.items(KUEUE, "Workload")) == expected)

    def is_started() -> bool:
        spec = json.dumps(cluster.api.get(job)["spec"])
        return '"pool": "f"' in spec and '"suspend": false' in spec

    if job["kind"] != "LeaderWorkerSet":
        wait_for("its start", is_started)
        name = cluster.api.items(KUEUE, "Workload")[0]["metadata"]["name"]
        cluster.kubectl("patch", "workload", name, "--type=merge", '-p={"spec":{"active":false}}')
        wait_for("its stop", lambda: not is_started())
        wait_for("its release", lambda: admitted(cluster.api.items(KUEUE, "Workload")) == [""])
    cluster.api.delete(job)
    cluster.kubectl("delete", "workloads", "--all")
    print(f"{job['kind']}: admitted on its own CRD")


def main() -> int:
    samples = {file: load_objects(SAMPLES / file) for file in EXPECTED}
    problems = 0
    for file, docs in samples.items():
        has_queues = any(doc["kind"] == "ClusterQueue" for doc in docs)
        found = admitted(simulate([PER_GPU, *docs] if has_queues else queues(docs[0]) + docs))
        if found != EXPECTED[file]:
            print(f"{file}: expected {EXPECTED[file]}, got {found}")
            problems += 1
    print(f"{len(samples)} samples of jobs, {problems} problems")
    if len(sys.argv) > 3:
        with running_cluster() as cluster:
            crds = load_objects(*Path(sys.argv[3]).glob("*.yaml"))
            kinds = {crd["spec"]["names"]["kind"] for crd in crds}
            for crd in crds:
                cluster.api.create(crd)
            install_kueue_crds(cluster, REFERENCE)
            frameworks = [it["framework"] for it in json.loads(DESCRIPTIONS.read_text())]
            Quotum(cluster, QUOTUM, {"integrations": {"frameworks": frameworks}}).start()
            for each in queues(samples["jobs/sample-job.yaml"][0]):
                cluster.api.create(each)
            for file, docs in samples.items():
                if docs[0]["kind"] in kinds and "tas" not in file:
                    check_live(cluster, docs[0], EXPECTED[file])
    return int(problems > 0)


if __name__ == "__main__":
    sys.exit(main())
