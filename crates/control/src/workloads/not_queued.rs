//! What keeps a Workload out of its queue's line, and what it asks for when nothing does.

use jiff::Timestamp;
use quotum_api::Quantity;
use quotum_api::kueue::names::conditions::{
    QUOTA_RESERVED, REQUEUED, WAITING_FOR_REPLACEMENT_PODS,
};
use quotum_api::kueue::{CheckState, StopPolicy};
use quotum_engine::{PodSet, QueueId, Shape};

use super::WorkloadRecord;
use crate::amounts::to_amounts;
use crate::placement::closeness;
use crate::pods::{Footprint, combine};
use crate::{Control, Name};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum NotQueuedReason {
    Deleting,
    Deactivated,
    /// Its job's controller is holding it back.
    OnHold,
    Gated,
    Invalid,
    Unsupported(&'static str),
    LocalQueueMissing,
    LocalQueueStopped,
    ClusterQueueMissing,
    ClusterQueueInactive,
    Backoff(Option<Timestamp>),
    FailedChecks,
    NamespaceMismatch,
    /// The API server would refuse its pods.
    Resources(String),
}

impl NotQueuedReason {
    pub fn counts_as_pending(&self) -> bool {
        use NotQueuedReason::*;
        !matches!(
            self,
            Deleting | Deactivated | OnHold | Gated | LocalQueueMissing | LocalQueueStopped
        )
    }
}

impl Control {
    pub(super) fn request(
        &mut self,
        name: &Name,
    ) -> Option<Result<(QueueId, Shape), NotQueuedReason>> {
        let workload = self.workloads.get(name)?;
        let queue = match self.queue_for(workload) {
            Ok(queue) => queue,
            Err(not_queued) => return Some(Err(not_queued)),
        };
        let (shape, objection) = self.shape_and_objection(name)?;
        Some(objection.map_or(Ok((queue, shape)), |it| Err(NotQueuedReason::Resources(it))))
    }

    /// What a Workload asks for, whether it waits or runs.
    pub fn shape_of(&mut self, name: &Name) -> Option<Shape> {
        Some(self.shape_and_objection(name)?.0)
    }

    fn queue_for(&self, workload: &WorkloadRecord) -> Result<QueueId, NotQueuedReason> {
        let (spec, status) = (&workload.spec, &workload.status);
        let unless = |barred: bool, not_queued: NotQueuedReason| {
            if barred { Err(not_queued) } else { Ok(()) }
        };
        let on_hold = status.condition(QUOTA_RESERVED).is_some_and(|it| it.reason == "OnHold");
        unless(workload.meta.is_deleting, NotQueuedReason::Deleting)?;
        unless(!spec.active, NotQueuedReason::Deactivated)?;
        unless(on_hold || status.is_true(WAITING_FOR_REPLACEMENT_PODS), NotQueuedReason::OnHold)?;
        unless(spec.gated_by.is_some(), NotQueuedReason::Gated)?;
        unless(spec.flaw.is_some(), NotQueuedReason::Invalid)?;

        let local = self
            .quotas
            .local_queues
            .get(&spec.local_queue)
            .ok_or(NotQueuedReason::LocalQueueMissing)?;
        unless(local.spec.stop_policy != StopPolicy::None, NotQueuedReason::LocalQueueStopped)?;
        let queue = self
            .quotas
            .queues
            .get(&*local.spec.cluster_queue)
            .ok_or(NotQueuedReason::ClusterQueueMissing)?;
        unless(queue.inactivity.is_some(), NotQueuedReason::ClusterQueueInactive)?;

        spec.unsupported.map_or(Ok(()), |it| Err(NotQueuedReason::Unsupported(it)))?;
        let claims_devices = spec.pod_sets.iter().any(|set| set.needs.claims_devices);
        unless(claims_devices, NotQueuedReason::Unsupported("device claims"))?;
        let is_stranded = spec.is_remote && !self.quotas.has_multi_kueue_check(&queue.spec);
        unless(is_stranded, NotQueuedReason::Unsupported("MultiKueue"))?;

        let requeue_at = status.requeue_state.as_ref().and_then(|it| it.requeue_at.as_ref());
        let retry_at = workload.refusals.as_ref().and_then(|it| it.back_in_line_at());
        let until = requeue_at.map(|it| it.0).max(retry_at).filter(|at| *at > self.now);
        let held = status.condition(REQUEUED).is_some_and(|it| it.status == "False");
        unless(
            until.is_some() || (held && self.reason_to_requeue(workload).is_none()),
            NotQueuedReason::Backoff(until),
        )?;
        let mut checks = status.admission_checks.iter();
        let failed = checks.any(|it| matches!(it.state, CheckState::Retry | CheckState::Rejected));
        unless(failed, NotQueuedReason::FailedChecks)?;

        let mut selector = queue.spec.namespace_selector.iter();
        let allowed = selector.any(|it| self.namespace_matches(&spec.local_queue.namespace, it));
        unless(!allowed, NotQueuedReason::NamespaceMismatch)?;
        Ok(queue.id)
    }

    /// With the first reason for which the API server would refuse its pods.
    fn shape_and_objection(&mut self, name: &Name) -> Option<(Shape, Option<String>)> {
        let (workload, limits) = (self.workloads.get(name)?, self.limits_in(&name.namespace));
        let (lane, mut objection) = (self.lane_of(&workload.spec.local_queue), None);
        let queue = workload.reservation().map(|it| &*it.cluster_queue);
        let queue = queue.or_else(|| self.cluster_queue_of(&workload.spec.local_queue));
        let queue = queue.and_then(|it| Some(self.quotas.queues.get(it)?.id));
        let pod_sets = workload.spec.pod_sets.iter().map(|set| {
            let pod = &set.needs.resources;
            let overhead = pod.runtime_class.as_deref().and_then(|class| self.overheads.get(class));
            let pod = pod.with_defaults(&limits, overhead);
            let (mut total, mut charge) = (pod.total(), pod.charge(&self.configuration.resources));
            objection = objection.take().or(limits.check(&pod, &total).err());
            // What the template does not show must not make the Workload inadmissible.
            let mut least = set.least_charge.as_deref().cloned().unwrap_or_default();
            least.retain(|name, _| {
                let resource = self.engine.resource(name);
                queue.is_some_and(|it| self.engine.queue_spec(it).covers(resource))
            });
            combine(&mut charge, &least, Quantity::max);
            least.retain(|name, _| name == "cpu" || name == "memory");
            combine(&mut total, &least, Quantity::max);
            let on_node = to_amounts(&mut self.engine, &total);
            let per_pod = to_amounts(&mut self.engine, &charge);
            let mut asked = PodSet {
                name: set.name.clone(),
                count: workload.needed_count(set),
                min_count: set.min_count,
                on_node: (on_node != per_pod).then_some(on_node),
                per_pod,
                filter: set.needs.filter.clone(),
                topology_request: set.topology.as_deref().and_then(closeness),
                group: set.topology.as_ref().and_then(|it| it.pod_set_group_name.clone()),
                ..PodSet::default()
            };
            let footprint =
                || workload.makes_pods().then(|| Footprint::of(&pod, set.needs.scope.clone()));
            let (engine, gpus) = (&mut self.engine, set.needs.gpus());
            let breach = self.ceilings.price(
                &mut asked,
                &name.namespace,
                queue,
                gpus.as_ref(),
                footprint,
                engine,
            );
            objection = objection.take().or(breach);
            asked
        });
        let mut shape = Shape::in_group(pod_sets.collect(), lane);
        if !workload.may_evict(self.now) {
            shape = shape.without_preemption();
        }
        Some((self.shapes.share(shape), objection))
    }
}
