//! Telling the lifecycle what a ClusterQueue or a Cohort now is, and marking what depends on that.

use std::sync::Arc;

use quotum_api::Kind;
use quotum_api::config::Gate;
use quotum_engine::{CohortId, CohortSpec, QuotaNodeId};

use super::QuotaEditor;
use crate::catalog::Affected;
use crate::catalog::quotas::activity::{Inactivity, own_inactivity};
use crate::catalog::quotas::status::mark_for_report;
use crate::catalog::quotas::{ClusterQueueRecord, Quotas, policies, specs};

impl QuotaEditor<'_> {
    pub(super) fn configure_queue(&mut self, name: &Arc<str>) {
        let policies = policies::in_force(
            &self.quotas.cluster_queues[name],
            self.quotas,
            self.lifecycle.capacity(),
        );
        self.quotas.cluster_queues.entry(name.clone()).and_modify(|it| it.policies = policies);
        let queue = &self.quotas.cluster_queues[name];
        let is_active = own_inactivity(queue, &self.quotas.references).is_none();
        let capacity = self.lifecycle.capacity_mut();
        let mut spec = specs::queue(capacity, &queue.spec, policies, is_active);
        self.quotas.grants.apply(queue.id.into(), &mut spec.quotas);
        spec.granted = self.quotas.grants.granted_to(queue.id.into());
        if !self.configuration.is_on(Gate::FlavorFungibility) {
            spec.fungibility = specs::fungibility(&Default::default());
        }
        if self.quotas.yielding.contains(&queue.id) {
            spec = specs::yielding(capacity, spec);
        }
        let touched = capacity.set_queue(queue.id, spec);
        self.review_tree(&touched);
        self.review_activity(name);
    }

    pub(super) fn configure_cohort(&mut self, id: CohortId, mut spec: CohortSpec) {
        self.quotas.grants.apply(id.into(), &mut spec.quotas);
        let touched = self.lifecycle.capacity_mut().set_cohort(id, &spec);
        self.review_tree(&touched);
    }

    /// Looks again at the queues and cohorts of a tree. An edit anywhere in it can change every fair share, and make or
    /// break a cycle of cohorts.
    pub(super) fn review_tree(&mut self, nodes: &[QuotaNodeId]) {
        for id in nodes.iter().copied() {
            let capacity = self.lifecycle.capacity();
            let queues = &self.quotas.cluster_queues;
            let queue = capacity.as_queue(id).and(queues.get_key_value(capacity.name_of(id)));
            let was_cut_off = |it: &ClusterQueueRecord| it.inactivity == Some(Inactivity::cycle());
            match queue {
                Some((name, queue)) if was_cut_off(queue) == capacity.is_rooted(id) => {
                    self.review_activity(&name.clone());
                }
                _ if capacity.policy().is_fair() => {
                    mark_for_report(self.quotas, id, capacity, self.context);
                }
                _ => {}
            }
        }
    }

    fn review_activity(&mut self, name: &Arc<str>) {
        let Quotas { cluster_queues, references, .. } = &mut *self.quotas;
        let Some(queue) = cluster_queues.get_mut(name) else {
            return debug_assert!(false, "ClusterQueue {name} was reviewed and does not exist");
        };
        let (id, capacity) = (queue.id, self.lifecycle.capacity_mut());
        let cycle = (!capacity.is_rooted(id)).then(Inactivity::cycle);
        let inactivity = own_inactivity(queue, references).or(cycle);
        let policy = specs::policy(
            capacity,
            &queue.spec,
            queue.policies,
            inactivity.is_none(),
            queue.meta.is_deleting,
        );
        self.lifecycle.set_cluster_queue(id, Some(policy));
        if queue.inactivity != inactivity {
            queue.inactivity = inactivity;
            self.review_users(name);
        }
        mark_for_report(self.quotas, id.into(), self.lifecycle.capacity(), self.context);
    }

    pub(super) fn review_users(&mut self, queue: &Arc<str>) {
        self.affected.push(Affected::HoldersOf(self.lifecycle.capacity_mut().queue(queue)));
        for local in self.quotas.feeders_of(queue) {
            self.affected.push(Affected::WorkloadsOfLocalQueue(local.clone()));
            self.context.mark_for_report(Kind::LocalQueue, local);
        }
    }
}
