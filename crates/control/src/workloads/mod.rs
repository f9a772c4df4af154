//! Workload objects: reading them into the lifecycle, and writing its transitions to them.

mod admission;
mod editor;
mod failed_writes;
mod milestones;
mod names;
mod owner_reports;
mod pending_reasons;
mod preemption;
mod record;
mod refusals;
mod reports;
mod retention;
pub(crate) mod run_spec;
mod status_editor;
mod steps;
mod stored;
mod stored_starts;
mod transitions;
mod typed_status;

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_api::kueue::names::conditions::ADMITTED;
use quotum_engine::{Engine, Shape, WorkloadId};
use quotum_reconcile::{Name, SortedMap};

use crate::catalog::Affected;
use crate::pool::Pool;
pub(crate) use editor::WorkloadEditor;
pub(crate) use failed_writes::note_failed_write;
pub(crate) use milestones::note_removed_gates;
pub use milestones::{Milestone, Reached};
use names::Names;
pub use owner_reports::OwnerReport;
pub(crate) use owner_reports::owner_patch;
pub(crate) use pending_reasons::{PendingReason, why_unadmitted};
pub(crate) use preemption::{PREEMPTING, PREEMPTION_BANNED, note_decision, restore_preemptions};
pub(crate) use record::{Owner, PodSetDigest, SpecDigest, WorkloadRecord};
pub(crate) use reports::{has_report, next_report};
pub(crate) use retention::{job_removal_time, job_retention};
pub(crate) use status_editor::StatusEditor;
pub(crate) use steps::next_step;
pub(crate) use stored_starts::restore_starts;

/// How far one watch may be behind another.
pub(crate) const WATCH_LAG: SignedDuration = SignedDuration::from_secs(30);

/// A digest of every Workload.
#[derive(Clone, Default)]
pub struct Workloads {
    records: SortedMap<Name, Box<WorkloadRecord>>,
    names: Names,
    /// Workloads by the UID of their controller. A job should have one, and can be given more.
    by_controller: HashMap<Box<str>, Vec<Name>>,
    /// Workloads whose quota or state may have changed, so that their pods have to be looked at.
    changed: BTreeSet<Name>,
    shapes: Pool<Shape>,
    /// The milestones that have not been taken yet. Absent unless somebody has asked for them to be kept.
    milestones: Option<Vec<Milestone>>,
}

impl Workloads {
    /// The lifecycle's id of a Workload that has not finished.
    pub fn id_of(&self, workload: &Name) -> Option<WorkloadId> {
        self.get(workload)?.id
    }

    /// What an annotation adds to the priority of a workload.
    pub fn priority_boost(&self, id: WorkloadId) -> i32 {
        self.by_id(id).map_or(0, |(_, it)| it.spec.priority_boost)
    }

    /// The name of a workload's Workload. Absent for a row of a trace.
    pub fn name_of(&self, id: WorkloadId) -> Option<&Name> {
        self.names.get(id)
    }

    /// The name of what a workload is for. Absent for a row of a trace.
    pub fn job_name_of(&self, id: WorkloadId) -> Option<Name> {
        self.names.get(id).map(|it| self.job_name(it))
    }

    /// The name of what a Workload is for: its job or its one pod, or else its own.
    pub fn job_name(&self, workload: &Name) -> Name {
        let owner = match self.get(workload).map_or(&[][..], |it| &it.spec.owner_references) {
            [owner] if owner.kind != Kind::Pod.name() => Some(owner),
            owners => owners.iter().find(|it| it.controller == Some(true)),
        };
        owner.map_or_else(|| workload.clone(), |it| workload.sibling(&it.name))
    }

    /// When a Workload was admitted, if it still is.
    pub fn admitted_at(&self, name: &Name) -> Option<jiff::Timestamp> {
        Some(self.get(name)?.true_condition(ADMITTED)?.last_transition_time.0)
    }

    /// Whether a Workload's pods should be running.
    pub fn may_run(&self, name: &Name) -> bool {
        self.get(name).is_some_and(|record| record.may_run() && !record.is_finished())
    }

    pub(crate) fn get(&self, name: &Name) -> Option<&WorkloadRecord> {
        self.records.get(name).map(|it| &**it)
    }

    pub(crate) fn contains(&self, name: &Name) -> bool {
        self.records.contains_key(name)
    }

    pub(crate) fn by_id(&self, id: WorkloadId) -> Option<(&Name, &WorkloadRecord)> {
        let name = self.names.get(id)?;
        Some((name, &self.records[name]))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, &WorkloadRecord)> {
        self.records.iter().map(|(name, record)| (name, &**record))
    }

    /// The Workloads that have not finished, and whose requests depend on what has changed.
    pub(crate) fn affected_by(
        &self,
        change: &Affected,
        engine: &Engine,
    ) -> Vec<(WorkloadId, Name)> {
        let is_affected = |spec: &SpecDigest| match change {
            Affected::WorkloadsInNamespace(_) | Affected::HoldersOf(_) => true,
            Affected::WorkloadsOfLocalQueue(local) => spec.local_queue == *local,
            Affected::WorkloadsOfRuntimeClass(class) => spec.uses_runtime_class(class),
            Affected::WorkloadsWithGpus | Affected::Flavors => spec.asks_for_gpus(),
            Affected::JobsInNamespace(_) | Affected::PriorityClass(..) => false,
        };
        let pick = |name: &Name, record: &WorkloadRecord| {
            let id = record.id?;
            is_affected(&record.spec).then(|| (id, name.clone()))
        };
        match change {
            Affected::HoldersOf(queue) => engine
                .holders(*queue)
                .filter_map(|id| Some((id, self.names.get(id)?.clone())))
                .collect(),
            Affected::WorkloadsInNamespace(namespace)
            | Affected::WorkloadsOfLocalQueue(Name { namespace, .. }) => self
                .with_prefix(&Name::new(namespace, ""))
                .filter_map(|(name, record)| pick(name, record))
                .collect(),
            _ => self.records.iter().filter_map(|(name, record)| pick(name, record)).collect(),
        }
    }

    /// The Workloads in the namespace of `prefix` whose names begin with its name.
    pub(crate) fn with_prefix<'a>(
        &'a self,
        prefix: &'a Name,
    ) -> impl Iterator<Item = (&'a Name, &'a WorkloadRecord)> + Clone {
        let from_first = self.records.iter_from(prefix).map(|(name, record)| (name, &**record));
        from_first.take_while(|(name, _)| {
            name.namespace == prefix.namespace && name.name.starts_with(&*prefix.name)
        })
    }

    /// The Workloads whose controller has this UID.
    pub(crate) fn controlled_by(&self, owner: &str) -> &[Name] {
        self.by_controller.get(owner).map_or(&[], Vec::as_slice)
    }

    /// The next Workload whose quota or state may have changed.
    pub(crate) fn pop_changed(&mut self) -> Option<Name> {
        self.changed.pop_first()
    }

    /// Stops waiting for a Workload's job to be seen, since it is known to be gone.
    pub(crate) fn give_up_on_job(&mut self, name: &Name, now: jiff::Timestamp) {
        if let Some(record) = self.records.get_mut(name) {
            record.job_deadline = now;
        }
    }

    pub(crate) fn keep_milestones(&mut self) {
        self.milestones.get_or_insert_default();
    }

    pub(crate) fn take_milestones(&mut self) -> Vec<Milestone> {
        self.milestones.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn link(&mut self, name: &Name, controller: &str) {
        let all =
            self.by_controller.entry(controller.into()).or_insert_with(|| Vec::with_capacity(1));
        all.push(name.clone());
    }

    fn unlink(&mut self, name: &Name) {
        let Some(controller) = self.records.get(name).and_then(|it| it.spec.controlling_job())
        else {
            return;
        };
        let Some(all) = self.by_controller.get_mut(controller) else {
            return debug_assert!(false, "{name} is not listed under its controller");
        };
        all.retain(|it| it != name);
        if all.is_empty() {
            self.by_controller.remove(controller);
        }
    }
}
