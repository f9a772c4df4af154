//! The manifests, as a list of things to do and when.

use std::collections::VecDeque;

use foldhash::HashSet;
use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_api::annotations::VIRTUAL_NODES;
use quotum_api::config::Configuration;
use quotum_api::kueue::names::labels::JOB_UID;
use quotum_input::Manifest;
use quotum_reconcile::{Key, Name};
use quotum_usage::Millis;
use serde_json::{Value, json};

use crate::api_server::{self, Webhooks};
use crate::stand_ins::jobs::Timing;

/// The placeholder time of a proposed change that has not been scheduled yet.
const UNSCHEDULED: SignedDuration = SignedDuration::from_hours(10_000_000);

/// Something that is done to one object at one time.
#[derive(Clone)]
pub struct ScheduledInput {
    pub at: Millis,
    pub key: Key,
    pub action: Action,
}

#[derive(Clone)]
pub enum Action {
    Apply(Value, Timing),
    Delete,
}

impl Action {
    /// Whether the action submits something that may have to wait in a queue.
    pub fn is_submission(&self, kind: Kind) -> bool {
        let is_work = kind.is_job() || kind == Kind::Workload;
        let is_daemon = |it: &Value| it["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet";
        matches!(self, Action::Apply(document, _) if is_work && !is_daemon(document))
    }
}

/// The order in which the inputs of one instant are applied.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    DeleteOlder,
    SeenByWebhooks,
    Apply,
    /// A job, where there is a `Kueue` component, since the component's queues have to be made first.
    Submit,
    DeleteAtOnce,
}

/// The manifests that are still to be applied, and the scenario's change until it is given a time.
#[derive(Clone)]
pub struct Inputs {
    /// The inputs that are still to be applied, earliest first.
    pending: VecDeque<ScheduledInput>,
    applied: usize,
    change: Vec<ScheduledInput>,
    change_brings_nodes: bool,
    last_manifest: Millis,
    is_snapshot: bool,
}

impl Inputs {
    /// Schedules the first `present` manifests. The rest are the scenario's change.
    pub fn new(
        mut manifests: Vec<Manifest>,
        present: usize,
        is_snapshot: bool,
        configuration: &Configuration,
        webhooks: &Webhooks,
    ) -> Self {
        let last_manifest = manifests[..present].iter().map(|it| it.at).max().unwrap_or_default();
        let change_brings_nodes = manifests[present..].iter().any(brings_nodes);
        for manifest in &mut manifests[present..] {
            manifest.at = UNSCHEDULED;
            manifest.delete_at = manifest.delete_at.and(Some(UNSCHEDULED));
        }
        let mut pending = schedule(manifests, configuration, webhooks);
        let change = pending.split_off(pending.partition_point(|it| it.at < UNSCHEDULED.into()));
        Self {
            pending: pending.into(),
            applied: 0,
            change,
            change_brings_nodes,
            last_manifest: last_manifest.into(),
            is_snapshot,
        }
    }

    pub fn is_snapshot(&self) -> bool {
        self.is_snapshot
    }

    pub fn last_manifest(&self) -> Millis {
        self.last_manifest
    }

    /// When the first job or Workload arrives.
    pub fn first_job(&self) -> Option<Millis> {
        let is_job = |it: &&ScheduledInput| {
            (it.key.kind.is_job() || it.key.kind == Kind::Workload)
                && matches!(it.action, Action::Apply(..))
        };
        self.pending.iter().chain(&self.change).find(is_job).map(|it| it.at)
    }

    /// How many inputs have been applied.
    pub fn applied(&self) -> usize {
        self.applied
    }

    /// How many inputs have been applied or are scheduled.
    pub fn count(&self) -> usize {
        self.applied + self.pending.len()
    }

    pub fn next_at(&self) -> Option<Millis> {
        self.pending.front().map(|it| it.at)
    }

    pub fn pop_due(&mut self, now: Millis) -> Option<ScheduledInput> {
        let input = self.pending.pop_front_if(|it| it.at <= now)?;
        self.applied += 1;
        Some(input)
    }

    /// The deletions that are still to come, earliest first.
    pub fn deletions(&self) -> impl Iterator<Item = (&Key, Millis)> {
        let deletions = self.pending.iter().filter(|it| matches!(it.action, Action::Delete));
        deletions.map(|it| (&it.key, it.at))
    }

    pub fn keep_only_deletions(&mut self) {
        self.pending.retain(|it| matches!(it.action, Action::Delete));
    }

    pub fn change(&self) -> impl Iterator<Item = &Key> {
        self.change.iter().map(|it| &it.key)
    }

    pub fn change_brings_nodes(&self) -> bool {
        self.change_brings_nodes
    }

    pub fn schedule_change(&mut self, at: Millis) {
        let later = self.pending.split_off(self.pending.partition_point(|it| it.at <= at));
        self.pending.extend(self.change.drain(..).map(|it| ScheduledInput { at, ..it }));
        self.pending.extend(later);
    }
}

/// Whether a manifest is a Node, or leads to some.
pub fn brings_nodes(manifest: &Manifest) -> bool {
    let asks_for_nodes = || manifest.value["metadata"]["annotations"][VIRTUAL_NODES] == "true";
    manifest.kind == Kind::Node || (manifest.kind == Kind::SgpuInventory && asks_for_nodes())
}

fn schedule(
    manifests: Vec<Manifest>,
    configuration: &Configuration,
    webhooks: &Webhooks,
) -> Vec<ScheduledInput> {
    let jobs = manifests.iter().filter(|it| it.kind.is_job());
    let job_uids: HashSet<Value> = jobs.map(|it| it.value["metadata"]["uid"].clone()).collect();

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
        let phase = if webhooks.reads(kind) {
            Phase::SeenByWebhooks
        } else if webhooks.has_component() && action.is_submission(kind) {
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

/// Names the manifest at `index` if it has only a `generateName`.
pub fn generate_name(meta: &mut Value, index: usize) {
    if let (None, Some(prefix)) = (meta["name"].as_str(), meta["generateName"].as_str()) {
        meta["name"] = format!("{}{index:05}", &prefix[..prefix.floor_char_boundary(57)]).into();
    }
}

fn name(meta: &mut Value, index: usize) -> Name {
    generate_name(meta, index);
    Name::new(
        meta["namespace"].as_str().unwrap_or_default(),
        meta["name"].as_str().unwrap_or_default(),
    )
}

/// Removes a Workload's owners if none of its jobs is in the input. A dump of Workloads without their Jobs does not
/// mean that the Jobs were deleted.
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
