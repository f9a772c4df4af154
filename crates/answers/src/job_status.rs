//! Finding a job by its name, and saying whether it runs, has finished or waits.

use quotum_api::Kind;
use quotum_api::kueue::names::annotations::WORKLOAD;
use quotum_control::{Explanation, WaitReason};
use quotum_reconcile::{Key, Name};
use quotum_simulator::{JobId, JobPhase, SimulatedCluster, is_live, is_running};
use serde_json::Value;

use crate::pod_refusals::refusal;

/// Where a job is in its life.
pub enum JobStatus {
    Running,
    Finished,
    Waiting(Explanation),
}

/// The key of the job with this name, or else of the pod, or else of the Workload.
pub fn find(cluster: &SimulatedCluster, name: &Name) -> Option<Key> {
    let kinds = cluster.control().catalog().job_kinds();
    let jobs = kinds.iter().copied().filter(|it| *it != Kind::Pod);
    let mut keys = jobs.chain([Kind::Job, Kind::Pod, Kind::Workload]).map(|kind| name.key(kind));
    keys.find(|it| cluster.has(it) || cluster.refusal(it).is_some())
}

/// The Workload of a job or a pod. If a serving object has several, it is one that waits.
pub fn workload_of(cluster: &SimulatedCluster, key: &Key) -> Option<Name> {
    let control = cluster.control();
    let of_pod = |pod: &Key| {
        if let Some(workload) = control.workload_of_pod(&pod.name) {
            return Some(workload.clone());
        }
        let started_by = cluster.object(pod)?["metadata"]["annotations"][WORKLOAD].as_str()?;
        Some(pod.name.sibling(started_by))
    };
    match key.kind {
        _ if !cluster.has(key) => None,
        Kind::Workload => Some(key.name.clone()),
        Kind::Pod => of_pod(key),
        kind if kind.serving().is_some() => {
            let workloads = pods_of(cluster, key).into_iter().filter_map(|(pod, _)| of_pod(&pod));
            let runs =
                |it: &Name| cluster.job_phase(&it.key(Kind::Workload)) == Some(JobPhase::Running);
            let is_queued = |it: &Name| control.workloads().id_of(it);
            workloads.min_by_key(|it| (runs(it), is_queued(it).is_none(), is_queued(it)))
        }
        _ => control.workload_of(key).cloned(),
    }
}

/// The pods of a job, a server or a Workload that are objects and have not ended. Those of a pod are itself.
pub fn pods_of<'a>(cluster: &'a SimulatedCluster, key: &Key) -> Vec<(Key, &'a Value)> {
    let Some(object) = cluster.object(key) else { return Vec::new() };
    match key.kind {
        Kind::Pod => vec![(key.clone(), object)],
        kind if kind.serving().is_some() => {
            let pods = cluster.objects_of(Kind::Pod).filter(|(pod, it)| {
                pod.name.namespace == key.name.namespace && is_made_by(it, object) && is_live(it)
            });
            pods.map(|(pod, it)| (pod.clone(), it)).collect()
        }
        _ => cluster.live_pods(key, &workload_of(cluster, key).unwrap_or(key.name.clone())),
    }
}

pub fn job_status(cluster: &mut SimulatedCluster, key: &Key) -> JobStatus {
    if let Some(why) = cluster.refusal(key) {
        let message = format!("the webhook refuses it: {why}");
        return JobStatus::Waiting(Explanation::new(WaitReason::Refused, message));
    }
    let workload = workload_of(cluster, key);
    let played = played_as(cluster, key, workload.as_ref());
    let has_no_real_pod = || pods_of(cluster, key).iter().all(|(_, it)| !cluster.is_real(it));
    if let Some(why) = workload.as_ref().and_then(|it| refusal(cluster, it))
        && has_no_real_pod()
        && !matches!(status_once_started(cluster, key, &played), Some(JobStatus::Finished))
    {
        return JobStatus::Waiting(Explanation::new(WaitReason::PodsStarting, why));
    }
    let starting = why_pods_wait(cluster, key);
    match status_once_started(cluster, key, &played) {
        Some(JobStatus::Running) if starting.is_some() => {}
        Some(status) => return status,
        None => {}
    }
    let id = workload.as_ref().and_then(|it| cluster.control().workloads().id_of(it));
    let why = match cluster.control().limits().explain_gated_pod(&key.name) {
        Some(why) if key.kind == Kind::Pod => Some(why),
        _ => cluster.why_waiting(&JobId::Object(played), id),
    };
    JobStatus::Waiting(match why {
        Some(why) if why.reason != WaitReason::PodsStarting => why,
        why => starting.or(why).unwrap_or_else(|| why_not_queued(cluster, key, workload.as_ref())),
    })
}

/// What the pods of a real cluster say of themselves, if some of a job's are neither running nor gated.
fn why_pods_wait(cluster: &SimulatedCluster, key: &Key) -> Option<Explanation> {
    let pods = pods_of(cluster, key);
    let mut waiting =
        pods.iter().filter(|(_, it)| cluster.is_real(it) && it["status"]["phase"] == "Pending");
    let (pod, object) = waiting.find(|(_, it)| it["spec"]["schedulingGates"][0].is_null())?;
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let refusal = conditions.find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    let state = match (
        object["spec"]["nodeName"].as_str(),
        refusal.and_then(|it| it["message"].as_str()),
    ) {
        (Some(node), _) => format!("is on {node}, and its containers have not started"),
        (None, Some(why)) => format!("has no node, and kube-scheduler says: {why}"),
        (None, None) => "has yet to be scheduled".into(),
    };
    Some(Explanation::new(WaitReason::PodsStarting, format!("pod {} {state}", pod.name.name)))
}

/// The object that the simulator runs for a job: itself, its Workload, or that Workload's job.
pub fn played_as(cluster: &SimulatedCluster, key: &Key, workload: Option<&Name>) -> Key {
    let job = workload.and_then(|it| find(cluster, &cluster.control().workloads().job_name(it)));
    let candidates = [Some(key.clone()), workload.map(|it| it.key(Kind::Workload)), job];
    let played = candidates.into_iter().flatten().find(|it| cluster.job_phase(it).is_some());
    played.unwrap_or_else(|| key.clone())
}

/// The status of a job that runs or has finished. Absent if it waits.
pub fn status_once_started(
    cluster: &SimulatedCluster,
    key: &Key,
    played: &Key,
) -> Option<JobStatus> {
    let Some(object) = cluster.object(key) else { return Some(JobStatus::Finished) };
    if key.kind == Kind::Pod {
        match object["status"]["phase"].as_str() {
            Some("Succeeded" | "Failed") => return Some(JobStatus::Finished),
            Some("Running") => return Some(JobStatus::Running),
            _ if cluster.is_real(object) => return None,
            _ if cluster.control().limits().explain_gated_pod(&key.name).is_some() => return None,
            _ => {}
        }
    }
    match cluster.job_phase(played) {
        Some(JobPhase::Running) => Some(JobStatus::Running),
        Some(JobPhase::Finished) => Some(JobStatus::Finished),
        None if pods_of(cluster, key).iter().any(|(_, it)| is_running(it)) => {
            Some(JobStatus::Running)
        }
        None if key.kind != Kind::Pod && cluster.has_ended(key) => Some(JobStatus::Finished),
        _ => None,
    }
}

/// Why a job waits, when neither admission nor the scheduler holds it back.
fn why_not_queued(cluster: &SimulatedCluster, key: &Key, workload: Option<&Name>) -> Explanation {
    let control = cluster.control();
    let of_group = (control.groups_without_workload())
        .find(|(it, ..)| *it == key || Some(&it.name) == workload)
        .map(|(.., why)| why.to_owned());
    if let Some(why) = control.obstacle_to_workload(key).or(of_group) {
        return Explanation::new(WaitReason::NoWorkload, why);
    }
    let why = if workload.is_some() {
        "it is being stopped, and will queue again"
    } else if cluster.object(key).is_some_and(|it| it["spec"]["replicas"] == 0) {
        "it has no replicas"
    } else if key.kind.serving().is_some() {
        return Explanation::new(
            WaitReason::PodsStarting,
            "it is in no queue, so quotum does not hold its pods back",
        );
    } else {
        "it is in no queue, and has not been started"
    };
    Explanation::new(WaitReason::NotStarted, why)
}

/// Whether a pod belongs to a parent. A Deployment owns its pods through a ReplicaSet, whose name starts with its own.
fn is_made_by(pod: &Value, parent: &Value) -> bool {
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let is_set_of = |name: &str| {
        name.rsplit_once('-').is_some_and(|(stem, _)| parent["metadata"]["name"] == stem)
    };
    owners.any(|it| {
        it["uid"] == parent["metadata"]["uid"]
            || (it["kind"] == "ReplicaSet" && it["name"].as_str().is_some_and(is_set_of))
    })
}
