//! Taking in a QuotaGrant, and configuring the queues and cohorts whose quotas grants change.

use std::sync::Arc;

use quotum_api::grant::QuotaGrant;
use quotum_engine::QuotaNodeId;

use super::QuotaEditor;
use crate::catalog::Affected;
use crate::catalog::quotas::grants;

impl QuotaEditor<'_> {
    /// Works out the QuotaGrants again, since one starts or ends.
    pub fn follow_time(mut self) -> Vec<Affected> {
        self.review_grants();
        self.affected
    }

    /// Evicts what is left on quota that has moved, and withholds that quota for as long as the victims use it.
    pub fn finish_moves(mut self) -> Vec<Affected> {
        if self.quotas.grants.has_unchecked() {
            let released = self.quotas.grants.release_withheld();
            self.configure_nodes(released);
            self.quotas.grants.evict_overdrafts(self.lifecycle);
        }
        let changed = grants::withhold(self.quotas, self.lifecycle, self.context.now);
        self.configure_nodes(changed);
        grants::note_basis(self.quotas, self.lifecycle);
        self.quotas.grants.mark(self.context);
        self.affected
    }

    /// Takes in a QuotaGrant, or its deletion.
    pub(super) fn set_grant(
        &mut self,
        name: &Arc<str>,
        grant: Option<&QuotaGrant>,
        problem: Option<String>,
    ) {
        let Some(grant) = grant else {
            self.quotas.grants.remove(name, self.context.is_leading());
            return self.review_grants();
        };
        if self.quotas.grants.set(name, grant, problem, self.context.is_leading()) {
            self.review_grants();
        }
    }

    pub(super) fn review_grants(&mut self) {
        if !self.quotas.grants.is_in_use() {
            return;
        }
        let (now, is_leading) = (self.context.now, self.context.is_leading());
        let changed = grants::review(self.quotas, self.lifecycle.capacity_mut(), now, is_leading);
        self.configure_nodes(changed);
        self.quotas.grants.mark(self.context);
    }

    fn configure_nodes(&mut self, nodes: Vec<QuotaNodeId>) {
        for node in nodes {
            let capacity = self.lifecycle.capacity();
            let name: Arc<str> = capacity.name_of(node).into();
            match (capacity.as_queue(node), self.quotas.cohorts.get(&name)) {
                (Some(_), _) if self.quotas.cluster_queues.contains_key(&name) => {
                    self.configure_queue(&name);
                }
                (None, Some(cohort)) => self.configure_cohort(cohort.id, cohort.spec.clone()),
                _ => {}
            }
        }
    }
}
