//! Following a change in the scheduling policies of a ClusterQueue or a Cohort.

use std::collections::BTreeSet;

use quotum_engine::QueueId;
use quotum_reconcile::{Key, Meta};

use super::QuotaEditor;
use crate::catalog::quotas::policies::{self, Annotated};

impl QuotaEditor<'_> {
    pub(super) fn warn_of_mistakes(
        &mut self,
        key: Key,
        meta: &Meta,
        new: &Annotated,
        old: Option<&Annotated>,
    ) {
        for mistake in
            new.mistakes.iter().filter(|it| old.is_none_or(|old| !old.mistakes.contains(it)))
        {
            self.context.warnings.push_back(meta.warning(
                key.clone(),
                "InvalidPolicy",
                mistake.clone(),
            ));
        }
    }

    pub fn set_yielding(&mut self, queues: BTreeSet<QueueId>) {
        let changed = &std::mem::replace(&mut self.quotas.yielding, queues) ^ &self.quotas.yielding;
        let records = self.quotas.cluster_queues.iter().filter(|(_, it)| changed.contains(&it.id));
        for name in records.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.configure_queue(&name);
        }
    }

    /// Configures the ClusterQueues again whose Cohorts now give them other policies.
    pub(super) fn review_policies(&mut self) {
        let (quotas, capacity) = (&*self.quotas, self.lifecycle.capacity());
        let changed = quotas
            .cluster_queues
            .iter()
            .filter(|(_, it)| it.policies != policies::in_force(it, quotas, capacity));
        for name in changed.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.configure_queue(&name);
            self.review_users(&name);
        }
    }
}
