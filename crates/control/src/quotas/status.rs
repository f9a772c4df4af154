//! The statuses of ClusterQueues, LocalQueues and Cohorts.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::ACTIVE;
use quotum_api::kueue::{
    ClusterQueueStatus, CohortStatus, FairSharingStatus, FlavorUsage, LocalQueueFlavorUsage,
    LocalQueueResourceUsage, LocalQueueStatus, ResourceUsage, StopPolicy,
};
use quotum_engine::{Amount, FlavorResource, QueueId, QuotaNodeId};

use crate::{Control, Name, to_quantity};
use quotum_reconcile::Step;

fn counter(count: i64) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

impl Control {
    /// Asks for the status of every ClusterQueue and Cohort to be brought up to date.
    pub fn report_queues(&mut self) {
        for id in self.queues().collect::<Vec<_>>() {
            self.report_usage(id);
        }
    }

    /// The ClusterQueues that exist, by name.
    pub fn queues(&self) -> impl Iterator<Item = QueueId> {
        self.quotas.queues.values().map(|queue| queue.id)
    }

    /// Why a ClusterQueue admits nothing.
    pub fn inactivity_of(&self, queue: &Name) -> Option<&str> {
        Some(&self.quotas.queues.get(&queue.name)?.inactivity.as_ref()?.message)
    }

    /// Whether a ClusterQueue's selector matches the namespace.
    pub fn admits_from(&self, queue: &Name, namespace: &str) -> bool {
        let selector =
            self.quotas.queues.get(&queue.name).and_then(|it| it.spec.namespace_selector.as_ref());
        selector.is_some_and(|it| self.namespace_matches(namespace, it))
    }

    /// The ClusterQueue that a LocalQueue points at.
    pub fn cluster_queue_of(&self, local_queue: &Name) -> Option<&str> {
        self.quotas.local_queues.get(local_queue).map(|it| &*it.spec.cluster_queue)
    }

    /// The cohorts that a ClusterQueue draws on, nearest first.
    pub fn cohorts_above(&self, queue: &str) -> impl Iterator<Item = &str> {
        let path = self.quotas.queues.get(queue).into_iter().flat_map(|it| self.engine.path(it.id));
        path.skip(1).map(|id| self.engine.name_of(id))
    }

    pub(crate) fn report_usage(&mut self, id: QueueId) {
        let levels = if self.engine.policy().is_fair() { usize::MAX } else { 1 };
        for account in self.engine.path(id).take(levels).collect::<Vec<_>>() {
            self.report_account(account);
        }
    }

    pub(super) fn report_account(&mut self, id: QuotaNodeId) {
        let name = self.engine.name_of(id);
        if let Some(queue) = self.quotas.queues.get(name).filter(|queue| id == queue.id.into()) {
            let key = Name::global(name).key(Kind::ClusterQueue);
            if queue.meta.is_deleting {
                self.work_queue.mark(key.clone());
            }
            self.work_queue.mark_for_report(key, self.now);
        } else if self.quotas.cohorts.contains_key(name) {
            self.work_queue.mark_for_report(Name::global(name).key(Kind::Cohort), self.now);
        }
    }

    pub(crate) fn cluster_queue_report(&mut self, name: &Name) -> Option<Step> {
        let queue = self.quotas.queues.get(&name.name)?;
        let (id, tally) = (queue.id, self.queue_tallies.of(&queue.id));
        let mut conditions = queue.status.conditions.clone();
        let (reason, message) = (queue.inactivity.as_ref())
            .map_or(("Ready", "Can admit new workloads"), |it| (it.reason, &it.message));
        self.stamp(&queue.meta).set(
            &mut conditions,
            ACTIVE,
            queue.inactivity.is_none(),
            reason,
            message,
        );

        let holders = self.engine.holder_count(id) as i64;
        let reserved = |pair| self.engine.usage(id, pair);
        let status = ClusterQueueStatus {
            conditions,
            pending_workloads: counter(self.engine.pending_count(id) as i64 + tally.barred),
            reserving_workloads: counter(holders),
            admitted_workloads: counter(holders - tally.reserved.count),
            flavors_reservation: self.usage_by_flavor(id, reserved),
            flavors_usage: self.usage_by_flavor(id, |it| reserved(it) - tally.reserved.amount(it)),
            fair_sharing: self.share(id.into()),
        };
        Step::status(&queue.status, &status)
    }

    pub(crate) fn local_queue_report(&mut self, name: &Name) -> Option<Step> {
        let local = self.quotas.local_queues.get(name)?;
        let queue = self.quotas.queues.get(&*local.spec.cluster_queue);
        let cannot = "Can't submit new workloads to clusterQueue";
        let (reason, message) = match queue {
            _ if local.spec.stop_policy != StopPolicy::None => ("Stopped", "LocalQueue is stopped"),
            None => ("ClusterQueueDoesNotExist", cannot),
            Some(queue) if queue.inactivity.is_some() => ("ClusterQueueIsInactive", cannot),
            Some(_) => ("Ready", "Can submit new workloads to localQueue"),
        };
        let mut conditions = local.status.conditions.clone();
        self.stamp(&local.meta).set(&mut conditions, ACTIVE, reason == "Ready", reason, message);

        let tally = self.local_tallies.of(name);
        let usage = |amount: &dyn Fn(FlavorResource) -> Amount| {
            let flavors = queue.iter().flat_map(|queue| self.usage_by_flavor(queue.id, amount));
            flavors.map(without_borrowing).collect()
        };
        let status = LocalQueueStatus {
            conditions,
            pending_workloads: counter(tally.in_line + tally.barred),
            reserving_workloads: counter(tally.reserved.count + tally.admitted.count),
            admitted_workloads: counter(tally.admitted.count),
            flavors_reservation: usage(&|it| tally.reserved.amount(it) + tally.admitted.amount(it)),
            flavors_usage: usage(&|it| tally.admitted.amount(it)),
            fair_sharing: self
                .consumption_status(name)
                .or_else(|| local.status.fair_sharing.clone()),
        };
        Step::status(&local.status, &status)
    }

    pub(crate) fn cohort_report(&mut self, name: &Name) -> Option<Step> {
        let cohort = self.quotas.cohorts.get(&name.name)?;
        Step::status(&cohort.status, &CohortStatus { fair_sharing: self.share(cohort.id.into()) })
    }

    fn share(&self, id: QuotaNodeId) -> Option<FairSharingStatus> {
        let share = || FairSharingStatus { weighted_share: self.engine.share(id).rounded_up() };
        self.engine.policy().is_fair().then(share)
    }

    /// Every flavor in the spec's order and every resource by name, zeros included.
    fn usage_by_flavor(
        &self,
        id: QueueId,
        amount: impl Fn(FlavorResource) -> Amount,
    ) -> Vec<FlavorUsage> {
        let spec = self.engine.queue_spec(id);
        let flavors = spec.quotas.chunk_by(|(a, _), (b, _)| a.flavor == b.flavor).map(|quotas| {
            let resources = quotas.iter().map(|(pair, quota)| {
                let (name, total) = (self.engine.resource_name(pair.resource), amount(*pair));
                let borrowed =
                    spec.cohort.map_or(Amount::ZERO, |_| (total - quota.nominal).max(Amount::ZERO));
                let [total, borrowed] = [total, borrowed].map(|it| to_quantity(name, it));
                ResourceUsage { name: name.into(), total, borrowed }
            });
            let mut resources: Vec<_> = resources.collect();
            resources.sort_by(|a, b| a.name.cmp(&b.name));
            FlavorUsage { name: self.engine.flavor_name(quotas[0].0.flavor).into(), resources }
        });
        let mut listed: Vec<FlavorUsage> = Vec::new();
        for flavor in flavors {
            // An invalid spec may repeat a flavor, and the status that says so must not.
            if listed.iter().all(|it| it.name != flavor.name) {
                listed.push(flavor);
            }
        }
        listed
    }
}

fn without_borrowing(flavor: FlavorUsage) -> LocalQueueFlavorUsage {
    let resource = |it: ResourceUsage| LocalQueueResourceUsage { name: it.name, total: it.total };
    LocalQueueFlavorUsage {
        name: flavor.name,
        resources: flavor.resources.into_iter().map(resource).collect(),
    }
}
