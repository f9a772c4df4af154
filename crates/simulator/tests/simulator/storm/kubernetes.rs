//! The Job controller, the kubelet, the garbage collector and the quota controller.

use fastrand::Rng;
use quotum_api::{Kind, Object};
use quotum_control::{Change, Key};
use serde_json::{Value, json};

use super::server::{Event, Server, is_deleting, items, key_of, name, text, uid};
use super::users::Users;
use crate::cluster::Doc;

pub fn is_live(pod: &Value) -> bool {
    !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

pub fn is_released(pod: &Value) -> bool {
    is_live(pod) && items(&pod["spec"]["schedulingGates"]).is_empty()
}

pub fn is_complete(job: &Value) -> bool {
    !job["status"]["conditions"].is_null()
}

pub fn owners(object: &Value) -> impl Iterator<Item = &str> {
    items(&object["metadata"]["ownerReferences"]).iter().map(|it| text(&it["uid"]))
}

pub fn is_owned_by(object: &Value, owner: &Value) -> bool {
    owners(object).any(|it| it == uid(owner))
}

/// Whether these changes can have given it something to do.
pub fn may_be_due(news: &[Event]) -> bool {
    let followed = [Kind::Job, Kind::Pod, Kind::Node, Kind::ResourceQuota];
    let is_owned = |it: &Object| it.metadata().owner_references.is_some();
    news.iter()
        .any(|it| followed.contains(&it.key.kind) || it.object.as_deref().is_none_or(is_owned))
}

/// Does one of the things that are due. Returns whether there was any.
pub fn react(server: &mut Server, users: &Users, rng: &mut Rng) -> bool {
    let has_pods = users.features.topology || users.features.gpu_quota;
    let live = server.all(Kind::Pod).filter(|it| is_live(it) && !is_deleting(it));
    let owned: Vec<_> = live.filter_map(|pod| Some((owners(pod).next()?, pod))).collect();
    let jobs = server.all(Kind::Job).filter_map(|it| run_job(it, &owned, server, has_pods));
    let pods = server.all(Kind::Pod).filter_map(|it| run_pod(it, server));
    let kinds = [Kind::Workload, Kind::Pod, Kind::SgpuRack, Kind::Node];
    let orphans =
        kinds.into_iter().flat_map(|it| server.all(it)).filter(|it| is_orphan(it, server));
    let quotas =
        server.all(Kind::ResourceQuota).filter(|it| it["spec"]["hard"] != it["status"]["hard"]);
    let due = jobs.chain(pods).chain(orphans.map(|it| (key_of(it), Change::Delete))).chain(
        quotas.map(|it| (key_of(it), Change::PatchStatus(json!({"hard": it["spec"]["hard"]})))),
    );
    match rng.choice(due.collect::<Vec<_>>()) {
        Some((_, Change::Create(pod))) => users.submit(pod, server),
        Some((key, change)) => server.change(&key, change),
        None => return false,
    }
    true
}

/// A job or a pod that runs comes to its end.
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

/// `owned` has the live pods, each with the UID of its owner.
fn run_job(
    job: &Value,
    owned: &[(&str, &Value)],
    server: &Server,
    has_pods: bool,
) -> Option<(Key, Change)> {
    let should_run = job["spec"]["suspend"] == false && !is_complete(job);
    let wanted = job["spec"]["parallelism"].as_u64().filter(|_| should_run);
    if job["status"]["active"].as_u64() != wanted && should_run {
        return Some((
            key_of(job),
            Change::PatchStatus(json!({"active": wanted, "startTime": server.time()})),
        ));
    }
    let uid = uid(job);
    let mut pods = owned.iter().filter(|(owner, _)| *owner == uid).map(|(_, pod)| pod);
    match wanted {
        Some(wanted) if has_pods && pods.clone().count() < wanted as usize => {
            let name = name(job);
            let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": true});
            let metadata =
                json!({"name": format!("{name}-{}", server.log.len()), "ownerReferences": [owner]});
            let pod = Doc(job["spec"]["template"].clone())
                .with(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
            Some((key_of(&pod.0), Change::Create(pod.0)))
        }
        Some(_) => None,
        None => match pods.next() {
            Some(pod) => Some((key_of(pod), Change::Delete)),
            None => job["status"]
                .get("active")
                .map(|_| (key_of(job), Change::PatchStatus(json!({"active": null})))),
        },
    }
}

fn run_pod(pod: &Value, server: &Server) -> Option<(Key, Change)> {
    let host = &pod["spec"]["nodeSelector"][crate::floor::HOST];
    let is_there =
        || host.is_null() || server.all(Kind::Node).any(|it| it["metadata"]["name"] == *host);
    let change = match pod["status"]["phase"].as_str() {
        Some("Running") if is_deleting(pod) || !is_there() => {
            Change::PatchStatus(json!({"phase": "Failed"}))
        }
        None if is_released(pod) && !is_deleting(pod) && is_there() => Change::Patch(
            json!({"spec": {"nodeName": host.as_str().unwrap_or("any")}, "status": {"phase": "Running"}}),
        ),
        _ => return None,
    };
    Some((key_of(pod), change))
}

fn is_orphan(object: &Value, server: &Server) -> bool {
    owners(object).map(|it| server.has(it)).max() == Some(false) && !is_deleting(object)
}
