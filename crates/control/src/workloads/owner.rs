//! For whoever plays the owner of a Workload that has no Job.

use quotum_api::Kind;
use quotum_engine::WorkloadId;
use serde_json::Value;

use super::Transition;
use crate::{Change, Control, Name};

impl Control {
    /// The status patch that gives back the quota of an evicted Workload whose pods have stopped.
    pub fn release_patch(&self, name: &Name) -> Option<Value> {
        self.status_patch(name, |transition| transition.release())
    }

    pub fn success_patch(&self, name: &Name) -> Option<Value> {
        self.status_patch(name, |transition| transition.finish("Succeeded", "All pods succeeded"))
    }

    /// Absent where the readiness of pods is not followed.
    pub fn ready_patch(&self, name: &Name) -> Option<Value> {
        self.configuration.effective_wait_for_pods_ready()?;
        self.status_patch(name, |transition| transition.pods_ready(true))
    }

    /// The engine's view of a Workload that has not finished.
    pub fn standing(&self, name: &Name) -> Option<&quotum_engine::Workload> {
        self.engine.workload(self.workloads.get(name)?.id?)
    }

    pub fn id_of(&self, workload: &Name) -> Option<WorkloadId> {
        self.workloads.get(workload)?.id
    }

    pub fn job_of_id(&self, id: WorkloadId) -> Option<Name> {
        self.workload_by_id.get(&id).map(|it| self.job_name(it))
    }

    /// What a Workload is for: its job, its server or its one pod, or else itself.
    pub fn job_name(&self, workload: &Name) -> Name {
        let owners = self.workloads.get(workload).map_or(&[][..], |it| &it.spec.owner_references);
        match owners {
            [owner] if owner.kind != Kind::Pod.name() || owner.controller == Some(true) => {
                workload.sibling(&owner.name)
            }
            _ => owners
                .iter()
                .find(|it| it.controller == Some(true))
                .map_or_else(|| workload.clone(), |it| workload.sibling(&it.name)),
        }
    }

    /// Whether its pods should be running.
    pub fn may_run(&self, name: &Name) -> bool {
        self.workloads.get(name).is_some_and(|record| record.may_run() && !record.is_finished())
    }

    fn status_patch(&self, name: &Name, edit: impl FnOnce(&mut Transition)) -> Option<Value> {
        let record = self.workloads.get(name).filter(|record| record.reservation().is_some())?;
        let mut transition = self.transition(name, record);
        edit(&mut transition);
        match transition.patch()?.change {
            Change::PatchStatus(patch) => Some(patch),
            _ => None,
        }
    }
}
