//! The manifests, as a list of things to do and when.

use std::collections::VecDeque;

use foldhash::HashSet;
use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_api::kueue::names::labels::JOB_UID;
use quotum_input::Manifest;
use quotum_reconcile::{Key, Name};
use quotum_usage::Millis;
use serde_json::{Value, json};

use crate::api_server;
use crate::owners::Timing;

pub struct ScheduledInput {
    pub at: Millis,
    pub key: Key,
    pub action: Action,
}

pub enum Action {
    Apply(Value, Timing),
    Delete,
}

impl Action {
    /// Whether it brings something that may have to wait in a queue.
    pub fn is_submission(&self, kind: Kind) -> bool {
        let is_work = kind.is_job() || kind == Kind::Workload;
        let is_daemon = |it: &Value| it["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet";
        matches!(self, Action::Apply(document, _) if is_work && !is_daemon(document))
    }
}

/// The order within one instant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    DeleteOlder,
    SeenByWebhooks,
    Apply,
    /// With a component, whose queues have to come first.
    Submit,
    DeleteAtOnce,
}

pub fn is_seen_by_webhooks(kind: Kind, has_gpu_quota: bool) -> bool {
    matches!(kind, Kind::Namespace | Kind::LocalQueue)
        || (has_gpu_quota
            && matches!(
                kind,
                Kind::GpuResourceQuota | Kind::WorkloadProfile | Kind::Node | Kind::ResourceFlavor
            ))
}

pub fn inputs(
    manifests: Vec<Manifest>,
    configuration: &Configuration,
    has_gpu_quota: bool,
) -> VecDeque<ScheduledInput> {
    let jobs = manifests.iter().filter(|it| it.kind.is_job());
    let job_uids: HashSet<Value> = jobs.map(|it| it.value["metadata"]["uid"].clone()).collect();
    let has_component = manifests.iter().any(|it| it.kind == Kind::KueueComponent);
    let mut inputs = Vec::new();
    for (index, manifest) in manifests.into_iter().enumerate() {
        let Manifest { kind, mut value, at, delete_at, runs_for, stops_in, .. } = manifest;
        let key = name(&mut value["metadata"], index).key(kind);
        api_server::fill_defaults(kind, &mut value);
        if kind == Kind::Workload {
            disown_if_alone(&mut value, &job_uids, configuration);
        }
        if let Some(when) = delete_at {
            let phase = if when > at { Phase::DeleteOlder } else { Phase::DeleteAtOnce };
            inputs.push((
                phase,
                ScheduledInput { at: Millis::from(when), key: key.clone(), action: Action::Delete },
            ));
        }
        let timing =
            Timing { runs_for: runs_for.map(Millis::from), stops_in: Millis::from(stops_in) };
        let action = Action::Apply(value, timing);
        let phase = if is_seen_by_webhooks(kind, has_gpu_quota) {
            Phase::SeenByWebhooks
        } else if has_component && action.is_submission(kind) {
            Phase::Submit
        } else {
            Phase::Apply
        };
        inputs.push((phase, ScheduledInput { at: Millis::from(at), key, action }));
    }
    inputs.sort_by_key(|(phase, input)| {
        (input.at, *phase, *phase == Phase::SeenByWebhooks && input.key.kind != Kind::Namespace)
    });
    inputs.into_iter().map(|(_, input)| input).collect()
}

fn name(meta: &mut Value, index: usize) -> Name {
    if let (None, Some(prefix)) = (meta["name"].as_str(), meta["generateName"].as_str()) {
        meta["name"] = format!("{}{index:05}", &prefix[..prefix.floor_char_boundary(57)]).into();
    }
    Name::new(
        meta["namespace"].as_str().unwrap_or_default(),
        meta["name"].as_str().unwrap_or_default(),
    )
}

/// A dump of Workloads without their Jobs does not mean that the Jobs were deleted.
fn disown_if_alone(workload: &mut Value, job_uids: &HashSet<Value>, configuration: &Configuration) {
    let owners = workload["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let kind = |owner: &Value| {
        configuration.kind_of(owner["apiVersion"].as_str()?, owner["kind"].as_str()?)
    };
    let mut jobs = owners.filter(|owner| kind(owner).is_some_and(Kind::is_job)).peekable();
    if jobs.peek().is_some() && jobs.all(|job| !job_uids.contains(&job["uid"])) {
        json_patch::merge(
            workload,
            &json!({"metadata": {"ownerReferences": null, "labels": {JOB_UID: null}}}),
        );
    }
}
