//! The workloads that have changed since budgets last asked.

use quotum_engine::WorkloadId;

/// Absent until it is started, so that a cluster without budgets lists nothing.
#[derive(Clone, Default)]
pub(crate) struct ChangedWorkloads(Option<Vec<WorkloadId>>);

impl ChangedWorkloads {
    pub fn start(&mut self, first: impl Iterator<Item = WorkloadId>) {
        self.0 = Some(first.collect());
    }

    #[inline]
    pub fn note(&mut self, id: WorkloadId) {
        if let Some(all) = &mut self.0 {
            all.push(id);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(Vec::is_empty)
    }

    /// Takes each of them once, in the order of their arrival.
    pub fn take(&mut self) -> Vec<WorkloadId> {
        let mut all = self.0.as_mut().map(std::mem::take).unwrap_or_default();
        all.sort_unstable();
        all.dedup();
        all
    }
}
