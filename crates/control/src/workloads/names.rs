//! The names of the Workloads that have not finished, by their ids.

use quotum_engine::WorkloadId;
use quotum_reconcile::Name;

/// Each name is at the index of its id, which takes less memory than a map.
#[derive(Clone, Default)]
pub(super) struct Names(Vec<Option<(WorkloadId, Name)>>);

impl Names {
    pub fn get(&self, id: WorkloadId) -> Option<&Name> {
        let (own, name) = self.0.get(id.index())?.as_ref()?;
        (*own == id).then_some(name)
    }

    pub fn insert(&mut self, id: WorkloadId, name: Name) {
        if self.0.len() <= id.index() {
            self.0.resize(id.index() + 1, None);
        }
        self.0[id.index()] = Some((id, name));
    }

    pub fn remove(&mut self, id: WorkloadId) {
        self.0[id.index()] = None;
    }
}
