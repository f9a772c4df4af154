//! The controllers of Jobs and StatefulSets, the kubelet, the garbage collector and the quota controller.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Change, Key};
use serde_json::{Value, json};

use super::server::*;
use crate::cluster::Doc;

/// On a pod: it takes all of its grace period to stop.
pub const STUBBORN: &str = "stubborn";
/// On a pod: its kubelet never confirms that it has stopped.
pub const UNREACHABLE: &str = "unreachable";

/// The UID of an owner at a version that is not served, so that no garbage collector can look it up.
pub const UNRESOLVED: &str = "unresolved";

pub fn stateful_set() -> Kind {
    Kind::of("apps/v1", "StatefulSet").expect("a known kind")
}

pub fn is_released(pod: &Value) -> bool {
    is_live(pod) && items(&pod["spec"]["schedulingGates"]).is_empty()
}

pub fn is_complete(job: &Value) -> bool {
    !job["status"]["conditions"].is_null()
}

pub fn has_trait(pod: &Value, name: &str) -> bool {
    pod["metadata"]["annotations"].get(name).is_some()
}

pub fn owners(object: &Value) -> impl Iterator<Item = &str> {
    items(&object["metadata"]["ownerReferences"]).iter().map(|it| text(&it["uid"]))
}

pub fn is_owned_by(object: &Value, owner: &Value) -> bool {
    owners(object).any(|it| it == uid(owner))
}

pub fn reference_to(owner: &Value) -> Value {
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner), "uid": uid(owner), "controller": true}])
}

/// Whether these changes can have given Kubernetes something to do.
pub fn may_be_due(news: &[StoredChange]) -> bool {
    let followed =
        [Kind::Job, Kind::Pod, Kind::Workload, Kind::Node, Kind::ResourceQuota, stateful_set()];
    let is_owned = |it: &Object| it.metadata().owner_references.is_some();
    news.iter()
        .any(|it| followed.contains(&it.key.kind) || it.object.as_deref().is_none_or(is_owned))
}

/// Everything that one of Kubernetes' controllers or kubelets could do next.
pub fn due(server: &Server) -> Vec<(Key, Change)> {
    let live = server.all(Kind::Pod).filter(|it| is_live(it));
    let owned: Vec<_> = live.filter_map(|pod| Some((owners(pod).next()?, pod))).collect();
    let pods_of = |owner: &Value| -> Vec<_> {
        owned.iter().filter(|(it, _)| *it == uid(owner)).map(|(_, pod)| *pod).collect()
    };
    let jobs = server.all(Kind::Job).flat_map(|it| run_job(it, &pods_of(it), server));
    let sets = server.all(stateful_set()).flat_map(|it| run_stateful_set(it, server));
    let pods = server.all(Kind::Pod).filter_map(|it| run_pod(it, server));
    let kinds = [Kind::Workload, Kind::Job, Kind::Pod, Kind::SgpuRack, Kind::Node];
    let orphans =
        kinds.into_iter().flat_map(|it| server.all(it)).filter(|it| is_orphan(it, server));
    let quotas =
        server.all(Kind::ResourceQuota).filter(|it| it["spec"]["hard"] != it["status"]["hard"]);
    (jobs.chain(sets).chain(pods).chain(super::checks::due(server)))
        .chain(orphans.map(|it| (key_of(it), Change::Delete)))
        .chain(
            quotas.map(|it| (key_of(it), Change::PatchStatus(json!({"hard": it["spec"]["hard"]})))),
        )
        .collect()
}

/// Ends one job or pod that is running.
pub fn finish_one(server: &mut Server, rng: &mut Rng) {
    let jobs = server.all(Kind::Job).filter(|it| {
        it["spec"]["suspend"] == false && it["status"]["active"] == it["spec"]["parallelism"]
    });
    let done = json!({"active": null, "conditions": [{"type": "Complete", "status": "True"}]});
    let is_alone = |pod: &&Value| {
        pod["status"]["phase"] == "Running" && pod["metadata"]["ownerReferences"].is_null()
    };
    let pods = server
        .all(Kind::Pod)
        .filter(is_alone)
        .map(|it| (key_of(it), json!({"phase": "Succeeded"})));
    let all: Vec<_> = jobs.map(|it| (key_of(it), done.clone())).chain(pods).collect();
    rng.choice(all)
        .into_iter()
        .for_each(|(key, status)| server.change(&key, Change::PatchStatus(status)));
}

/// When a kubelet is going to kill each terminating pod.
pub fn kills(server: &Server) -> impl Iterator<Item = (Timestamp, Key)> {
    let pods = server.all(Kind::Pod).filter(|it| is_live(it) && !has_trait(it, UNREACHABLE));
    pods.filter_map(|pod| Some((deadline(pod)?, key_of(pod))))
}

/// When the Job controller is going to fail each running Job that has a deadline.
pub fn expiries(server: &Server) -> impl Iterator<Item = (Timestamp, Key)> {
    let jobs =
        server.all(Kind::Job).filter(|it| it["spec"]["suspend"] == false && !is_complete(it));
    jobs.filter_map(|job| {
        let limit = SignedDuration::from_secs(job["spec"]["activeDeadlineSeconds"].as_i64()?);
        Some((time(&job["status"]["startTime"])? + limit, key_of(job)))
    })
}

pub fn deadline_exceeded() -> Change {
    let failed = json!({"type": "Failed", "status": "True", "reason": "DeadlineExceeded"});
    Change::PatchStatus(json!({"active": null, "conditions": [failed]}))
}

pub fn failure() -> Change {
    Change::PatchStatus(json!({"phase": "Failed"}))
}

fn new_pod(owner: &Value, metadata: Value) -> (Key, Change) {
    let Doc(pod) = Doc(owner["spec"]["template"].clone())
        .with(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}))
        .with(json!({"metadata": {"ownerReferences": reference_to(owner)}}));
    (key_of(&pod), Change::Create(pod))
}

/// What the Job controller could do next for a Job. Its status trails its pods, and a pod that is terminating is
/// replaced at once.
fn run_job(
    job: &Value,
    pods: &[&Value],
    server: &Server,
) -> impl Iterator<Item = (Key, Change)> + use<> {
    let should_run = job["spec"]["suspend"] == false && !is_complete(job);
    let wanted = job["spec"]["parallelism"].as_u64().filter(|_| should_run).unwrap_or(0) as usize;
    let active: Vec<_> = pods.iter().filter(|it| !is_deleting(it)).collect();
    let scale = match active.get(wanted) {
        Some(pod) => Some((key_of(pod), Change::Delete)),
        None => (active.len() < wanted)
            .then(|| new_pod(job, json!({"name": format!("{}-{}", name(job), server.log.len())}))),
    };
    let counts =
        [active.len(), pods.len() - active.len()].map(|it| json!(Some(it).filter(|it| *it > 0)));
    let is_stale = counts.iter().ne([&job["status"]["active"], &job["status"]["terminating"]]);
    let report = (is_stale && !is_complete(job)).then(|| {
        let mut status = json!({"active": counts[0], "terminating": counts[1]});
        if should_run {
            status["startTime"] = server.time().into();
        }
        (key_of(job), Change::PatchStatus(status))
    });
    scale.into_iter().chain(report)
}

/// What the StatefulSet controller could do next. The pods start side by side, and it adopts those that have their
/// names.
fn run_stateful_set(set: &Value, server: &Server) -> Vec<(Key, Change)> {
    let first = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    let wanted = first..first + set["spec"]["replicas"].as_u64().unwrap_or(1);
    let steps = (0..4).filter_map(|index| {
        let own = format!("{}-{index}", name(set));
        let key = key_of(set).name.sibling(&own).key(Kind::Pod);
        match server.get(&key) {
            None => wanted.contains(&index).then(|| {
                new_pod(set, json!({"name": own, "labels": {"apps.kubernetes.io/pod-index": index.to_string()}}))
            }),
            Some(pod) if is_deleting(pod) => None,
            Some(pod) if owners(pod).next().is_none() => {
                Some((key, Change::Patch(json!({"metadata": {"ownerReferences": reference_to(set)}}))))
            }
            Some(pod) => (is_owned_by(pod, set) && (!wanted.contains(&index) || !is_live(pod)))
                .then_some((key, Change::Delete)),
        }
    });
    steps.collect()
}

/// Whether a pod's Node exists. Pods that no topology places are taken to have one.
pub fn has_node(pod: &Value, server: &Server) -> bool {
    let host = &pod["spec"]["nodeSelector"][crate::racks::HOST];
    host.is_null() || server.all(Kind::Node).any(|it| it["metadata"]["name"] == *host)
}

fn run_pod(pod: &Value, server: &Server) -> Option<(Key, Change)> {
    let host = &pod["spec"]["nodeSelector"][crate::racks::HOST];
    let is_there = || has_node(pod, server);
    let obeys = || !has_trait(pod, STUBBORN) && !has_trait(pod, UNREACHABLE);
    let change = match pod["status"]["phase"].as_str() {
        Some("Running") if (is_deleting(pod) && obeys()) || !is_there() => failure(),
        Some("Succeeded" | "Failed") if grace_of(pod) > 0 => Change::DeleteAtOnce,
        None if is_released(pod) && !is_deleting(pod) && is_there() => {
            Change::Patch(json!({"spec": {"nodeName": host}, "status": {"phase": "Running"}}))
        }
        _ => return None,
    };
    Some((key_of(pod), change))
}

fn is_orphan(object: &Value, server: &Server) -> bool {
    owners(object).map(|it| it == UNRESOLVED || server.has(it)).max() == Some(false)
        && !is_deleting(object)
}
