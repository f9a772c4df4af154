//! The next write that a Workload needs.

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::annotations::POD_CHARGES;
use quotum_api::kueue::DelayedTopologyRequestState::Pending;
use quotum_api::kueue::StopPolicy;
use quotum_api::kueue::names::conditions::{QUOTA_RESERVED, REQUEUED};
use serde_json::json;

use super::not_queued::NotQueuedReason;
use super::{WorkloadRecord, admission};
use crate::pods::write_charges;
use crate::{Change, Control, Name};
use quotum_reconcile::Step;

/// An eviction for a stopped queue, and the reason for requeueing when it starts again.
const LOCAL_QUEUE: (&str, &str) = ("LocalQueueStopped", "LocalQueueRestarted");
const CLUSTER_QUEUE: (&str, &str) = ("ClusterQueueStopped", "ClusterQueueRestarted");

impl Control {
    pub(crate) fn workload_step(&mut self, name: &Name) -> Option<Step> {
        self.await_unseen_job(name);
        let Some(record) = self.workloads.get(name) else {
            return self.create_group_workload(name);
        };
        self.work_queue.set_deadline(&name.key(Kind::Workload), self.next_deadline(name, record));
        if record.is_finished() {
            let is_over = self.removal_time(record).is_some_and(|at| at <= self.now)
                || self.is_in_the_way(name, record);
            let delete = (is_over && !record.meta.is_deleting).then(|| Change::Delete.into());
            return record.meta.set_finalizer(false).or(delete);
        }
        (self.adopt_prebuilt(name, record))
            .or_else(|| self.delete_twin(name, record))
            .or_else(|| self.ending_step(name, record))
            .or_else(|| self.reserve(name, record))
            .or_else(|| self.evict(name, record))
            .or_else(|| write_least_charges(record))
            .or_else(|| self.mending_step(name, record))
            .or_else(|| self.follow_group(name, record))
            .or_else(|| self.follow_job(name, record))
            .or_else(|| self.give_up(name, record))
            .or_else(|| self.admit(name, record))
            .or_else(|| self.requeue(name, record))
            .or_else(|| {
                let priority = record.new_priority.filter(|it| *it != record.spec.priority)?;
                Some(Change::Patch(json!({"spec": {"priority": priority}})).into())
            })
    }

    fn reserve(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        // Each further try would keep its quota in doubt for longer.
        let is_set_aside = record.refusals.as_ref().is_some_and(|it| it.is_set_aside(self.now));
        let (_, shape) = record.request.as_ref().filter(|_| record.reserving && !is_set_aside)?;
        let hold = self.engine.workload(record.id?)?.quota_reservation()?;
        let admission = admission::write(&self.engine, shape, &hold.admission);
        let mut transition = self.transition(name, record);
        // Victims are ordered by this time, so it must read back as the engine has it.
        transition.stamp.now = Timestamp::from_second(hold.since.0).unwrap_or(self.now);
        transition.status.admission_checks =
            self.checks_for(&admission, &record.status.admission_checks, transition.stamp);
        self.reason_to_requeue(record).into_iter().for_each(|it| transition.requeue(it));
        transition.reserve(admission);
        self.point_out_unsupported_checks(&mut transition);
        transition.admit_if_checks_pass();
        transition.apply()
    }

    fn admit(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let admission =
            record.reservation().filter(|_| !record.is_admitted() && !record.is_evicted())?;
        let mut transition = self.transition(name, record);
        let [local, cluster] = self.stop_policies(record);
        if local != StopPolicy::None || cluster != StopPolicy::None {
            transition.unreserve("Inadmissible", "The queue was stopped before admission");
        } else if admission
            .pod_set_assignments
            .iter()
            .any(|it| it.delayed_topology_request == Some(Pending))
        {
            transition.unreserve("Pending", "Quota is reserved again once the pods can be placed");
        } else {
            transition.status.admission_checks =
                self.checks_for(admission, &record.status.admission_checks, transition.stamp);
            self.point_out_unsupported_checks(&mut transition);
            transition.admit_if_checks_pass();
        }
        transition.patch()
    }

    fn evict(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let drains = |policy| record.is_admitted() && policy == StopPolicy::HoldAndDrain;
        let [local, cluster] = self.stop_policies(record);
        if !record.spec.active && record.eviction.is_none() {
            let mut transition = self.transition(name, record);
            transition.evict_as_inactive();
            return transition.patch();
        }
        let (reason, message) = match &record.eviction {
            _ if record.is_evicted() => return None,
            Some(eviction) => (eviction.reason, &*eviction.message),
            None if drains(local) => (LOCAL_QUEUE.0, "The LocalQueue is stopped"),
            None if drains(cluster) => (CLUSTER_QUEUE.0, "The ClusterQueue is stopped"),
            None => return None,
        };
        let mut transition = self.transition(name, record);
        transition.evict(reason, "", message);
        record.eviction.iter().for_each(|eviction| eviction.record(&mut transition));
        transition.patch()
    }

    fn requeue(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let reason = self.reason_to_requeue(record)?;
        let mut transition = self.transition(name, record);
        transition.requeue(reason);
        transition.apply()
    }

    /// For a `Requeued=False` whose cause has passed. The Workload is back in line before this is
    /// written, or those behind it would pass it.
    pub(super) fn reason_to_requeue(
        &self,
        record: &WorkloadRecord,
    ) -> Option<(&'static str, &'static str)> {
        let held = record.status.condition(REQUEUED).filter(|it| it.status == "False")?;
        let [local, cluster] = self.stop_policies(record).map(|it| it != StopPolicy::None);
        let requeue_at = record.status.requeue_state.as_ref().and_then(|it| it.requeue_at.as_ref());
        Some(match &*held.reason {
            _ if !record.spec.active || record.reservation().is_some() => return None,
            it if it == LOCAL_QUEUE.0 && !local => (LOCAL_QUEUE.1, "The LocalQueue was restarted"),
            it if it == CLUSTER_QUEUE.0 && !cluster => {
                (CLUSTER_QUEUE.1, "The ClusterQueue was restarted")
            }
            it if it.starts_with("Deactivated") => ("Reactivated", "The workload was reactivated"),
            "PodsReadyTimeout" | "AdmissionCheck"
                if requeue_at.is_none_or(|at| at.0 <= self.now) =>
            {
                ("BackoffFinished", "The workload backoff was finished")
            }
            _ => return None,
        })
    }

    /// Those of its LocalQueue and its ClusterQueue.
    fn stop_policies(&self, record: &WorkloadRecord) -> [StopPolicy; 2] {
        let local = self.quotas.local_queues.get(&record.spec.local_queue).map(|it| &it.spec);
        let queue = (record.reservation().map(|it| &it.cluster_queue))
            .or(local.map(|it| &it.cluster_queue))
            .and_then(|name| self.quotas.queues.get(name.as_str()));
        [local.map(|it| it.stop_policy), queue.map(|it| it.spec.stop_policy)]
            .map(|policy| policy.unwrap_or(StopPolicy::None))
    }

    /// Says on a waiting Workload why it waits. As in Kueue, those that have never been a head get
    /// no message, so a long backlog costs no writes.
    pub(crate) fn workload_report(&mut self, name: &Name) -> Option<Step> {
        let record = self.workloads.get(name)?;
        let is_waiting =
            !record.reserving && record.reservation().is_none() && !record.is_finished();
        if !is_waiting || !(record.has_news() || self.unready > 0) {
            return None;
        }
        let explanation = self.explain(name)?;
        let record = self.workloads.get(name)?;
        let reason = match &record.not_queued {
            // These have a condition of their own, or belong to another controller.
            Some(
                NotQueuedReason::Deleting
                | NotQueuedReason::Deactivated
                | NotQueuedReason::OnHold
                | NotQueuedReason::Backoff(_),
            ) => return None,
            Some(NotQueuedReason::Gated) => "AdmissionGated",
            None if self.unready > 0 => "Waiting",
            None
            | Some(
                NotQueuedReason::FailedChecks
                | NotQueuedReason::NamespaceMismatch
                | NotQueuedReason::Resources(_),
            ) => "Pending",
            Some(_) => "Inadmissible",
        };
        let mut transition = self.transition(name, record);
        transition.set(QUOTA_RESERVED, false, reason, &explanation.message);
        if let Some((_, shape)) = &record.request {
            transition.status.resource_requests = admission::requests(&self.engine, shape);
        }
        if record.status.condition(QUOTA_RESERVED).is_none_or(|old| old.reason != reason) {
            let mut event =
                record.meta.event(name.key(Kind::Workload), reason, explanation.message);
            if matches!(
                record.not_queued,
                Some(NotQueuedReason::Invalid | NotQueuedReason::Unsupported(_))
            ) {
                event.importance = crate::Importance::Warning;
            }
            transition.events.push(event);
        }
        let step = transition.apply();
        if step.is_none() {
            self.workloads.get_mut(name)?.was_tried = false;
        }
        step
    }
}

fn write_least_charges(record: &WorkloadRecord) -> Option<Step> {
    if !record.has_unwritten_charges || record.spec.has_unreadable_charges {
        return None;
    }
    let sets = record.spec.pod_sets.iter();
    let charges = sets.filter_map(|it| Some((it.name.clone(), *it.least_charge.clone()?)));
    let annotations = json!({POD_CHARGES: write_charges(charges.collect())});
    Some(Change::Patch(json!({"metadata": {"annotations": annotations}})).into())
}
