//! The manifests, as a list of things to do and when.

use std::collections::VecDeque;

use foldhash::HashSet;
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_api::Kind;
use quotum_api::annotations::{AT, VIRTUAL_NODES};
use quotum_api::config::Configuration;
use quotum_api::kueue::names::labels::JOB_UID;
use quotum_input::Manifest;
use quotum_ledger::Millis;
use quotum_reconcile::{Key, Name};
use serde_json::{Value, json};

use crate::api_server::{self, Webhooks};
use crate::stand_ins::jobs::Timing;

/// Something that is done to one object at one time.
#[derive(Clone)]
pub struct ScheduledInput {
    pub at: Millis,
    pub key: Key,
    pub action: Action,
    /// The input is part of the scenario's change.
    pub is_change: bool,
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
    /// The parts of the change that have not been scheduled. Each either applies its manifest or deletes its object.
    change: Vec<Manifest>,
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
        for (index, manifest) in manifests.iter_mut().enumerate() {
            generate_name(&mut manifest.value["metadata"], index);
        }
        let jobs = manifests.iter().filter(|it| it.kind.is_job());
        let job_uids: HashSet<Value> = jobs.map(|it| it.value["metadata"]["uid"].clone()).collect();
        for workload in manifests.iter_mut().filter(|it| it.kind == Kind::Workload) {
            disown_if_alone(&mut workload.value, &job_uids, configuration);
        }
        let change = manifests.split_off(present).into_iter().flat_map(parts_of_change).collect();
        let pending = schedule(manifests.into_iter().flat_map(|it| inputs_of(it, webhooks)));
        Self {
            pending: pending.into(),
            applied: 0,
            change,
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

    /// When each job or Workload first arrives, leaving out the scenario's change.
    pub fn submissions(&self) -> impl Iterator<Item = Millis> {
        let mut seen = HashSet::default();
        let submissions = self.pending.iter().filter(|it| it.action.is_submission(it.key.kind));
        submissions.filter(move |it| seen.insert(&it.key)).map(|it| it.at)
    }

    /// The ConfigMaps that are there from the start.
    pub fn config_maps(&self) -> Vec<ConfigMap> {
        let first = self.pending.iter().take_while(|it| it.at == Millis::ZERO);
        let objects = first.filter_map(|it| match &it.action {
            Action::Apply(value, _) if it.key.kind == Kind::ConfigMap => {
                serde_json::from_value(value.clone()).ok()
            }
            _ => None,
        });
        objects.collect()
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

    pub fn last_at(&self) -> Option<Millis> {
        self.pending.back().map(|it| it.at)
    }

    /// Takes the next input that is due. A part of the change is taken only if `with_change`.
    pub fn pop_due(&mut self, now: Millis, with_change: bool) -> Option<ScheduledInput> {
        let input =
            self.pending.pop_front_if(|it| it.at <= now && (with_change || !it.is_change))?;
        self.applied += 1;
        Some(input)
    }

    /// The deletions that are still to come, earliest first.
    pub fn deletions(&self) -> impl Iterator<Item = (&Key, Millis)> {
        let deletions = self.pending.iter().filter(|it| matches!(it.action, Action::Delete));
        deletions.map(|it| (&it.key, it.at))
    }

    pub fn has_later_manifests(&self) -> bool {
        self.pending.iter().any(|it| matches!(it.action, Action::Apply(..)))
    }

    pub fn keep_only_deletions(&mut self) {
        self.pending.retain(|it| matches!(it.action, Action::Delete));
    }

    pub fn change(&self) -> impl Iterator<Item = Key> {
        self.change.iter().map(key_of)
    }

    pub fn next_change(&self) -> Option<Millis> {
        self.change.iter().map(time_of).min()
    }

    /// Schedules the parts of the change whose time is at most `due_by`, and none before `earliest`. Returns their
    /// objects, and whether they bring Nodes.
    pub fn schedule_change(
        &mut self,
        earliest: Millis,
        due_by: Millis,
        webhooks: &Webhooks,
    ) -> (Vec<Key>, bool) {
        let due: Vec<_> = self.change.extract_if(.., |it| time_of(it) <= due_by).collect();
        let answer = (
            due.iter().map(key_of).collect(),
            due.iter().any(|it| it.delete_at.is_none() && brings_nodes(it)),
        );
        let inputs = due.into_iter().flat_map(|manifest| {
            let (at, key) = (time_of(&manifest).max(earliest), key_of(&manifest));
            match manifest.delete_at {
                Some(_) => {
                    vec![(
                        Phase::DeleteAtOnce,
                        ScheduledInput { at, key, action: Action::Delete, is_change: true },
                    )]
                }
                None => inputs_of(Manifest { at: at.into(), ..manifest }, webhooks),
            }
        });
        self.pending.extend(
            schedule(inputs).into_iter().map(|it| ScheduledInput { is_change: true, ..it }),
        );
        self.pending.make_contiguous().sort_by_key(|it| it.at);
        answer
    }
}

/// Whether a manifest is a Node, or leads to some.
pub fn brings_nodes(manifest: &Manifest) -> bool {
    let asks_for_nodes = || manifest.value["metadata"]["annotations"][VIRTUAL_NODES] == "true";
    manifest.kind == Kind::Node || (manifest.kind == Kind::SgpuInventory && asks_for_nodes())
}

/// A manifest of a change, as an application and a deletion apart. One that is deleted is applied first only if it says
/// when, since otherwise it just names the object.
fn parts_of_change(manifest: Manifest) -> Vec<Manifest> {
    if manifest.delete_at.is_none() || manifest.value["metadata"]["annotations"][AT].is_null() {
        return vec![manifest];
    }
    vec![Manifest { delete_at: None, ..manifest.clone() }, manifest]
}

fn time_of(part: &Manifest) -> Millis {
    part.delete_at.unwrap_or(part.at).into()
}

fn inputs_of(manifest: Manifest, webhooks: &Webhooks) -> Vec<(Phase, ScheduledInput)> {
    let key = key_of(&manifest);
    let Manifest { kind, mut value, at, delete_at, runs_for, stops_in, checkpoint_every, .. } =
        manifest;
    api_server::fill_defaults(kind, &mut value);
    let deletion = delete_at.map(|when| {
        let phase = if when > at { Phase::DeleteOlder } else { Phase::DeleteAtOnce };
        (
            phase,
            ScheduledInput {
                at: Millis::from(when),
                key: key.clone(),
                action: Action::Delete,
                is_change: false,
            },
        )
    });
    let timing = Timing {
        runs_for: runs_for.map(Millis::from),
        stops_in: Millis::from(stops_in),
        checkpoint_every: checkpoint_every.map(|it| Millis::from(it).max(Millis(1))),
    };
    let action = Action::Apply(value, timing);
    let phase = if webhooks.reads(kind) {
        Phase::SeenByWebhooks
    } else if webhooks.has_component() && action.is_submission(kind) {
        Phase::Submit
    } else {
        Phase::Apply
    };
    deletion
        .into_iter()
        .chain([(phase, ScheduledInput { at: Millis::from(at), key, action, is_change: false })])
        .collect()
}

fn schedule(inputs: impl Iterator<Item = (Phase, ScheduledInput)>) -> Vec<ScheduledInput> {
    let mut inputs: Vec<_> = inputs.collect();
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

fn key_of(Manifest { kind, value, .. }: &Manifest) -> Key {
    let [namespace, name] =
        ["namespace", "name"].map(|it| value["metadata"][it].as_str().unwrap_or_default());
    Name::new(namespace, name).key(*kind)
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
