//! Deferred starts: those that a round has decided and that have to wait, mostly for victims to
//! stop.
//!
//! Between rounds the engine shows what is really held. The next round begins where the last one
//! ended: with the victims gone and the deferred starts in their place.

use crate::{Admission, FlavorId, Shape, WorkloadId};

#[derive(Clone)]
pub(crate) struct DeferredStart {
    pub workload: WorkloadId,
    pub shape: Shape,
    pub admission: Admission,
    /// The workloads that it evicted, whether or not they have to stop in the end.
    pub victims: Vec<WorkloadId>,
    /// The generation of the inventory in which the admission was placed.
    pub inventory_generation: u64,
}

/// A preemptor whose deferred start has to be worked out again, after a restart or a change.
#[derive(Clone)]
pub(crate) struct Preemptor {
    pub workload: WorkloadId,
    pub victims: Vec<WorkloadId>,
    /// The flavors in which it has cleared room.
    pub flavors: Vec<FlavorId>,
}

/// What a round has left for the next.
#[derive(Clone, Default)]
pub(crate) struct Unfinished {
    /// The starts, in the order in which they were decided.
    pub starts: Vec<DeferredStart>,
    pub preemptors: Vec<Preemptor>,
    /// The evicted holders whose room the last round counted as free, sorted.
    pub leaving: Vec<WorkloadId>,
    /// The members of `leaving` that were ready to be tried when that round ended.
    pub ready: Vec<WorkloadId>,
    /// The workloads whose reasons to wait have changed since: victims that are pending again, and those that have lost
    /// a deferred start.
    pub tried: Vec<WorkloadId>,
    /// A workload has arrived, and may come before the starts that evicted nobody.
    pub has_newcomer: bool,
}

/// One tree's deferred starts. They can be read in full only by taking them.
#[derive(Clone, Default)]
pub(crate) struct DeferredStarts(Unfinished);

impl DeferredStarts {
    pub fn take(&mut self) -> Unfinished {
        std::mem::take(&mut self.0)
    }

    pub fn starts(&self) -> &[DeferredStart] {
        &self.0.starts
    }

    pub fn add_preemptor(&mut self, preemptor: Preemptor) {
        self.0.preemptors.push(preemptor);
    }

    pub fn is_empty(&self) -> bool {
        self.0.starts.is_empty() && self.0.preemptors.is_empty() && self.0.leaving.is_empty()
    }

    pub fn note_newcomer(&mut self) {
        self.0.has_newcomer = true;
    }

    pub fn add(&mut self, start: DeferredStart) {
        self.0.starts.push(start);
    }

    /// Adds a start from before a restart, with the victims that have been noted for it. The workloads that a new
    /// leader has read are no newcomers to it.
    pub fn restore(&mut self, mut start: DeferredStart) {
        let own = self.0.preemptors.extract_if(.., |it| it.workload == start.workload);
        start.victims.extend(own.flat_map(|it| it.victims));
        self.0.has_newcomer = false;
        self.add(start);
    }

    pub fn note_leaving(&mut self, id: WorkloadId, is_ready: bool) {
        if let Err(at) = self.0.leaving.binary_search(&id) {
            self.0.leaving.insert(at, id);
        }
        if is_ready {
            self.0.ready.push(id);
        }
    }

    /// Records that a victim is pending again. Returns whether the last round counted on it to
    /// stop.
    pub fn note_return(&mut self, id: WorkloadId) -> bool {
        let Ok(at) = self.0.leaving.binary_search(&id) else { return false };
        self.0.tried.push(self.0.leaving.remove(at));
        true
    }

    pub fn note_tried(&mut self, id: WorkloadId) {
        self.0.tried.push(id);
    }

    pub fn workloads(&self) -> impl Iterator<Item = WorkloadId> {
        self.0.starts.iter().map(|it| it.workload)
    }

    /// A workload's own victims that have yet to stop.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        let deferred = self.0.starts.iter().map(|it| (it.workload, &it.victims));
        let all = deferred.chain(self.0.preemptors.iter().map(|it| (it.workload, &it.victims)));
        let own = all.filter(|(it, _)| *it == id).flat_map(|(_, victims)| victims);
        own.copied().filter(|it| self.0.leaving.binary_search(it).is_ok()).collect()
    }

    /// The number of holders that have yet to stop, if this workload's start is deferred.
    pub fn awaited_by(&self, id: WorkloadId) -> usize {
        if self.workloads().any(|it| it == id) { self.0.leaving.len() } else { 0 }
    }

    /// Records an eviction from before a restart. `cleared` is what the victim holds.
    pub fn note_preemptor(
        &mut self,
        id: WorkloadId,
        victim: WorkloadId,
        cleared: Option<&Admission>,
    ) {
        let at = self.0.preemptors.iter().position(|it| it.workload == id).unwrap_or_else(|| {
            self.0.preemptors.push(Preemptor {
                workload: id,
                victims: Vec::new(),
                flavors: Vec::new(),
            });
            self.0.preemptors.len() - 1
        });
        self.0.preemptors[at].victims.push(victim);
        let grants = cleared.into_iter().flat_map(|it| &it.grants);
        self.0.preemptors[at].flavors.extend(grants.map(|it| it.flavor_resource.flavor));
    }
}

impl DeferredStart {
    pub fn into_preemptor(self) -> Option<Preemptor> {
        let flavors = self.admission.grants.iter().map(|it| it.flavor_resource.flavor).collect();
        let Self { workload, victims, .. } = self;
        (!victims.is_empty()).then_some(Preemptor { workload, victims, flavors })
    }
}
