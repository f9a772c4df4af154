//! Keeping the Workload of a StatefulSet, or of a LeaderWorkerSet's replica, at its server's size.

use quotum_api::kueue::names::conditions::QUOTA_RESERVED;
use quotum_engine::NodeFilter;
use serde_json::json;

use crate::jobs::{JobRecord, owner_reference};
use crate::workloads::{OUTGROWN, WorkloadRecord};
use crate::{Change, Control, Name};
use quotum_reconcile::Step;

const ON_HOLD: &str = "OnHold";

impl Control {
    /// A server with no replicas keeps its Workload, on hold and without quota. So does one that has
    /// outgrown its reservation, until the Workload has its new size.
    pub(super) fn follow_server(
        &self,
        name: &Name,
        record: &WorkloadRecord,
        job: &JobRecord,
    ) -> Option<Step> {
        // An earlier Kueue's Workload, or an earlier server's, would go with its own owners.
        let is_inherited = record.spec.job_uid_label.as_ref() != Some(&job.meta.uid);
        if is_inherited && !record.spec.owner_references.iter().any(|it| *it.uid == *job.meta.uid) {
            let owners = [owner_reference(&job.key, &job.meta.uid, false)];
            return Some(Change::Patch(json!({"metadata": {"ownerReferences": owners}})).into());
        }
        let is_on_hold =
            record.status.condition(QUOTA_RESERVED).is_some_and(|it| it.reason == ON_HOLD);
        let mut transition = self.transition(name, record);
        if has_no_replicas(job) {
            (!is_on_hold && self.has_stopped(name, job))
                .then(|| transition.unreserve(ON_HOLD, "It has no replicas"))?;
        } else if record.reservation().is_none() {
            if let Some(step) = update(job, record) {
                return Some(step);
            }
            is_on_hold.then(|| transition.unreserve("Pending", "Its size has changed"))?;
        } else if !self.has_outgrown(name, job, record) {
            return self.shrink(name, job, record);
        } else if !record.is_evicted() {
            transition.evict(OUTGROWN, "", "Its server needs more than it was admitted with");
        } else {
            self.has_stopped(name, job).then(|| transition.release())?;
            transition.set(QUOTA_RESERVED, false, ON_HOLD, "Its size is changing");
        }
        transition.patch()
    }

    /// A changed template counts only once a pod has been made from it.
    pub(super) fn has_outgrown(
        &self,
        name: &Name,
        job: &JobRecord,
        record: &WorkloadRecord,
    ) -> bool {
        let (ours, theirs) = (&job.request.pod_sets, &record.spec.pod_sets);
        let pairs = || ours.iter().zip(theirs);
        let is_reshaped = ours.len() != theirs.len()
            || pairs().any(|(ours, set)| ours.needs.resources != set.needs.resources)
            || pairs().enumerate().any(|(index, (ours, set))| {
                self.needs_other_nodes(record, index, &ours.needs.filter, &set.needs.filter)
            });
        job.request.flaw.is_none()
            && (pairs().any(|(ours, set)| ours.count > record.paid_count(set))
                || (is_reshaped && self.groups.gated_pods(name).next().is_some()))
    }

    /// A server that is made again can ask for other nodes. Any difference is not enough, because
    /// an earlier Kueue made the Workload from a pod, to which webhooks add.
    fn needs_other_nodes(
        &self,
        record: &WorkloadRecord,
        pod_set: usize,
        new: &NodeFilter,
        old: &NodeFilter,
    ) -> bool {
        let hold = record
            .id
            .filter(|_| new != old)
            .and_then(|it| self.engine.workload(it)?.quota_reservation());
        let grants = hold.iter().flat_map(|it| &it.admission.grants);
        let is_narrower = new.selector.iter().any(|it| !old.selector.contains(it))
            || (!new.affinity.is_empty() && new.affinity != old.affinity);
        grants.filter(|it| it.pod_set == pod_set).map(|it| it.flavor_resource.flavor).any(|id| {
            let flavor = self.engine.flavor_spec(id);
            !new.may_take(id, flavor) || (flavor.topology.is_some() && is_narrower)
        })
    }

    /// Gives back the quota of replicas that are no longer wanted, once they have stopped.
    fn shrink(&self, name: &Name, job: &JobRecord, record: &WorkloadRecord) -> Option<Step> {
        let sets = job.request.pod_sets.iter().zip(&record.spec.pod_sets).enumerate();
        let smaller = sets.filter(|(index, (ours, set))| {
            let present = self.groups.members(name).filter(|(pod_name, pod)| {
                (pod.is_waiting() || self.pod_usage.holds(pod_name, self.now))
                    && pod.pod_set(record).is_some_and(|it| it.name == set.name)
            });
            ours.count < set.count
                && present.count() <= ours.count as usize
                && self.pod_usage.of(name).in_set(*index) <= ours.count
        });
        let operations = smaller.map(|(index, (ours, _))| {
            json!({"op": "add", "path": format!("/spec/podSets/{index}/count"), "value": ours.count})
        });
        let operations: Vec<_> = operations.collect();
        (!operations.is_empty() && job.request.flaw.is_none())
            .then(|| Change::Operations(operations).into())
    }
}

pub(super) fn has_no_replicas(job: &JobRecord) -> bool {
    job.request.flaw.is_none() && job.request.pod_sets.iter().all(|set| set.count == 0)
}

/// For a Workload that holds no quota.
fn update(job: &JobRecord, record: &WorkloadRecord) -> Option<Step> {
    let request = Some(&job.request).filter(|it| it.flaw.is_none())?;
    let ours = request.pod_sets.iter().map(|it| (it.count, &it.needs.resources, &it.needs.filter));
    let theirs =
        record.spec.pod_sets.iter().map(|it| (it.count, &it.needs.resources, &it.needs.filter));
    (ours.ne(theirs) || request.max_execution_seconds != record.spec.max_execution_seconds)
        .then(|| Change::Patch(request.patch_for(record)).into())
}
