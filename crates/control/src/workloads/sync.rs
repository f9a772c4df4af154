//! Keeping the engine true to the Workloads, and the Workloads to its decisions.

use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_api::config::RequeuingTimestamp;
use quotum_api::kueue::Workload;
use quotum_api::kueue::names::conditions::{EVICTED, PODS_READY, QUOTA_RESERVED};
use quotum_engine::{Admission, Decision, Placement, QuotaReservation, Second, State};

use super::eviction::Eviction;
use super::not_queued::NotQueuedReason;
use super::record::{SpecDigest, keep_status};
use super::{Owner, WorkloadRecord};
use crate::tally::{Entry, Standing};
use crate::{Control, Name};
use quotum_reconcile::Meta;
use quotum_reconcile::in_namespace;

/// How far one watch may be behind another.
pub(crate) const WATCH_LAG: SignedDuration = SignedDuration::from_secs(30);

impl Control {
    pub(crate) fn set_workload(&mut self, name: &Name, workload: Workload, flaw: Option<String>) {
        let Workload { metadata, spec, status } = workload;
        let (meta, status) = (Meta::of(&metadata), keep_status(status));
        let spec = SpecDigest::new(name, &metadata, spec, flaw, &mut self.needs, &self.job_kinds);
        self.unlink_job(name);
        if let Some(uid) = spec.controlling_job() {
            self.ownership.add_workload(uid, name.clone());
            self.review_owner(uid);
        }
        let was_active = self.workloads.get(name).is_none_or(|it| it.spec.active);
        let old_status = if let Some(record) = self.workloads.get_mut(name) {
            record.new_priority.take_if(|priority| *priority == spec.priority);
            if let Some(refusals) = &mut record.refusals {
                refusals.note_version(
                    status != record.status,
                    meta.generation != record.meta.generation,
                );
            }
            record.meta = meta;
            record.set_spec(spec);
            Some(std::mem::replace(&mut record.status, status))
        } else {
            let job_deadline = self.now.saturating_add(WATCH_LAG).unwrap_or(self.now);
            let record = WorkloadRecord::new(meta, spec, status, job_deadline);
            self.workloads.insert(name.clone(), Box::new(record));
            None
        };
        self.mark_owner(name);
        self.find_server_of(name);
        self.note_milestones(name, old_status.as_deref());
        let was_reserved = was_active && old_status.is_some_and(|it| it.is_true(QUOTA_RESERVED));
        let decided = self.held_admission(name).filter(|_| !was_reserved).cloned();
        self.sync_workload(name);
        if self.is_leading && !was_reserved && self.held_admission(name) != decided.as_ref() {
            self.revoke_if_overdrawing(name);
        }
    }

    fn held_admission(&self, name: &Name) -> Option<&Admission> {
        Some(&self.standing(name)?.quota_reservation()?.admission)
    }

    /// For a reservation that somebody else wrote: nothing can stop a write that an earlier
    /// leader had already sent, and by now its quota may have gone to another workload. So may that
    /// of one that is reactivated.
    fn revoke_if_overdrawing(&mut self, name: &Name) {
        let Some(record) = self.workloads.get_mut(name).filter(|it| !it.is_evicted()) else {
            return;
        };
        if record.id.is_some_and(|id| self.engine.is_over_capacity(id)) {
            record.eviction = Some(Box::new(Eviction::revocation()));
            self.sync_workload(name);
        }
    }

    pub(crate) fn remove_workload(&mut self, name: &Name) {
        self.unlink_job(name);
        self.retire(name);
        self.workloads.remove(name);
        self.ownership
            .name_wanted_by
            .remove(name)
            .into_iter()
            .for_each(|it| self.work_queue.mark(it));
        self.find_server_of(name);
        self.work_queue.set_deadline(&name.key(Kind::Workload), None);
        self.review_later(name);
    }

    fn unlink_job(&mut self, name: &Name) {
        self.mark_owner(name);
        self.groups.review_later(name);
        self.pod_usage.review_workload(name);
        let owner = self.workloads.get(name).and_then(|it| it.spec.controlling_job());
        if let Some(uid) = owner.map(Box::<str>::from) {
            self.ownership.remove_workload(&uid, name);
            self.review_owner(&uid);
        }
    }

    /// An owner's Workloads have changed, and with them perhaps the one that pays.
    fn review_owner(&mut self, uid: &str) {
        if let twins @ [_, _, ..] = self.ownership.workloads_of(uid) {
            twins.iter().for_each(|it| self.work_queue.mark(it.key(Kind::Workload)));
        }
        self.review_dependents(uid);
    }

    pub(crate) fn mark_owner(&mut self, name: &Name) {
        if let Some(Owner::Job { key, .. }) = self.workloads.get(name).map(|it| &it.spec.owner) {
            self.work_queue.mark(key.clone());
        }
    }

    fn retire(&mut self, name: &Name) {
        if let Some(id) = self.workloads.get_mut(name).and_then(|it| it.id.take()) {
            self.engine.remove(id);
            self.workload_by_id.remove(&id);
            self.recount(name);
        }
    }

    pub(crate) fn sync_workloads_in(
        &mut self,
        namespace: &str,
        affected: impl Fn(&SpecDigest) -> bool,
    ) {
        let workloads =
            in_namespace(&self.workloads, namespace).filter(|(_, it)| affected(&it.spec));
        self.sync_all(workloads.map(|(name, _)| name.clone()).collect());
    }

    pub(crate) fn sync_workloads_using(&mut self, runtime_class: &str) {
        let workloads = self.workloads.iter().filter(|(_, workload)| {
            let mut pods = workload.spec.pod_sets.iter().map(|set| &set.needs.resources);
            pods.any(|pod| pod.runtime_class.as_deref() == Some(runtime_class))
        });
        self.sync_all(workloads.map(|(name, _)| name.clone()).collect());
    }

    pub(crate) fn sync_workloads_with_gpus(&mut self) {
        let has_gpus =
            |it: &SpecDigest| it.pod_sets.iter().any(|set| set.needs.resources.gpus.is_some());
        let workloads = self.workloads.iter().filter(|(_, it)| has_gpus(&it.spec));
        self.sync_all(workloads.map(|(name, _)| name.clone()).collect());
    }

    fn sync_all(&mut self, names: Vec<Name>) {
        for name in names {
            self.sync_workload(&name);
            self.work_queue.mark(name.key(Kind::Workload));
            self.work_queue.mark_for_report(name.key(Kind::Workload), self.now);
        }
    }

    /// Tells the engine where a Workload stands, given its status and what is yet to be written.
    pub(crate) fn sync_workload(&mut self, name: &Name) {
        self.workloads.get_mut(name).into_iter().for_each(|it| it.apply_later_charges());
        let Some(record) = self.workloads.get(name) else { return };
        if record.is_finished() {
            return self.retire(name);
        }
        // Nobody may ever release a deactivated Workload that has no job.
        let holds_quota = record.reservation().is_some()
            && (record.spec.active
                || record.spec.has_job()
                || record.spec.is_orphan
                || self.pays_for_pods(name, record));
        let state = if holds_quota { self.held_state(name) } else { self.waiting_state(name) };
        let by_eviction = self.configuration.wait_for_pods_ready.requeuing_strategy.timestamp
            == RequeuingTimestamp::Eviction;
        let (Some(state), Some(record)) = (state, self.workloads.get_mut(name)) else { return };
        let queued_at = Second(queue_time(record, by_eviction).as_second());
        let workload = quotum_engine::Workload { priority: record.spec.priority, queued_at, state };
        match record.id {
            Some(id) => {
                self.engine.update(id, workload);
                self.engine.set_former_domains(id, record.mended.as_ref().map(|it| &it.from));
            }
            None => {
                let id = *record.id.insert(self.engine.add(workload));
                self.workload_by_id.insert(id, name.clone());
            }
        }
        self.recount(name);
    }

    fn held_state(&mut self, name: &Name) -> Option<State> {
        if self.job_of(self.workloads.get(name)?).is_none_or(|(_, job)| !job.is_suspended) {
            self.workloads.get_mut(name)?.refusals.iter_mut().for_each(|it| it.note_start());
        }
        let mut admission = self.read_admission(name)?;
        let request = self.request(name)?.ok().filter(|(queue, _)| *queue == admission.queue);
        let is_unstoppable = self.is_unstoppable(name, self.workloads.get(name)?);
        let lane = self.lane_of(&self.workloads.get(name)?.spec.local_queue);
        let record = self.workloads.get_mut(name)?;
        (record.reserving, record.request, record.not_queued) = (false, None, None);
        let is_written =
            |it: &Placement| admission.placements.iter().any(|own| own.domains == it.domains);
        record.mended.take_if(|it| it.to.iter().all(is_written));
        record.mended.iter().for_each(|it| admission.placements = it.to.clone());
        if record.is_evicted() {
            record.eviction = None;
        }
        Some(State::Reserved(QuotaReservation {
            admission,
            since: Second(
                record.true_condition(QUOTA_RESERVED)?.last_transition_time.0.as_second(),
            ),
            evicted: record.is_evicted()
                || record.eviction.is_some()
                || !record.spec.active
                || record.meta.is_deleting,
            is_unstoppable,
            local_queue_group: lane,
            requeues_as: request.filter(|_| record.outlasts_its_pods()).map(|(_, shape)| shape),
        }))
    }

    fn waiting_state(&mut self, name: &Name) -> Option<State> {
        let request = self.request(name)?;
        let key = name.key(Kind::Workload);
        let record = self.workloads.get_mut(name)?;
        // A reservation outlives a conflict, and stays charged while its write might have landed.
        let is_unchanged = record.request.as_ref() == request.as_ref().ok();
        if record.reserving && (is_unchanged || self.work_queue.is_in_doubt(&key)) {
            return Some(self.engine.workload(record.id?)?.state.clone());
        }
        (record.reserving, record.eviction, record.mended) = (false, None, None);
        (record.request, record.not_queued) = (request.clone().ok(), request.clone().err());
        if let Some(NotQueuedReason::Backoff(Some(until))) = record.not_queued {
            self.work_queue.set_alarm(key, until);
        }
        Some(request.map_or(State::NotQueued, |(queue, shape)| State::Pending { queue, shape }))
    }

    pub(crate) fn carry_out(&mut self, decision: Decision) {
        let (Decision::Reserved(id) | Decision::Tried(id) | Decision::Evicted { victim: id, .. }) =
            decision;
        let Some(name) = self.workload_by_id.get(&id).cloned() else { return };
        let preemption = match decision {
            Decision::Evicted { preemptor, reason: ground, .. } => {
                self.preemption(preemptor, id, ground)
            }
            _ => None,
        };
        let Some(record) = self.workloads.get_mut(&name) else { return };
        match decision {
            Decision::Tried(_) => {
                record.was_tried = true;
                return self.work_queue.mark_for_report(name.key(Kind::Workload), self.now);
            }
            Decision::Reserved(_) => record.reserving = true,
            Decision::Evicted { preemptor, .. } => {
                record.eviction = preemption.map(Box::new);
                record.refusals.get_or_insert_default().preemptor = Some(preemptor);
            }
        }
        self.recount(&name);
        self.work_queue.mark(name.key(Kind::Workload));
    }

    fn recount(&mut self, name: &Name) {
        self.review_later(name);
        self.pod_usage.review_workload(name);
        self.count_if_unready(name);
        let new = self.workloads.get(name).and_then(|record| self.tally_entry(record));
        let Some(record) = self.workloads.get_mut(name).filter(|it| it.counted != new) else {
            return;
        };
        let old = std::mem::replace(&mut record.counted, new.clone());
        if let (
            Some(Entry { standing: Standing::Reserved(_), .. }),
            Some(Entry { standing: Standing::Admitted(it), local_queue, .. }),
        ) = (&old, &new)
        {
            self.decay(local_queue);
            self.charge_entry(local_queue, it.totals());
        }
        for (entry, sign) in old.map(|it| (it, -1)).into_iter().chain(new.map(|it| (it, 1))) {
            self.decay(&entry.local_queue);
            self.local_tallies.add(&entry.local_queue, &entry.standing, sign);
            self.rank(&entry.local_queue);
            self.work_queue.mark_for_report(entry.local_queue.key(Kind::LocalQueue), self.now);
            if let Some(queue) = entry.queue {
                self.queue_tallies.add(&queue, &entry.standing, sign);
                self.report_usage(queue);
            }
        }
    }

    fn count_if_unready(&mut self, name: &Name) {
        let holds = self.engine.policy().one_at_a_time
            && self.standing(name).is_some_and(|it| it.quota_reservation().is_some());
        let Some(record) = self.workloads.get_mut(name) else { return };
        let is_unready = holds && !record.status.is_true(PODS_READY);
        self.unready += usize::from(is_unready);
        self.unready -= usize::from(std::mem::replace(&mut record.is_unready, is_unready));
        self.engine.set_blocked(self.unready > 0);
    }

    fn tally_entry(&self, record: &WorkloadRecord) -> Option<Entry> {
        let workload = self.engine.workload(record.id?)?;
        let standing = match &workload.state {
            State::Pending { .. } => Standing::InLine,
            State::NotQueued => {
                record.not_queued.as_ref()?.counts_as_pending().then_some(Standing::Barred)?
            }
            State::Reserved(hold) if record.is_admitted() => {
                Standing::Admitted(Box::new(hold.admission.clone()))
            }
            State::Reserved(hold) => Standing::Reserved(Box::new(hold.admission.clone())),
        };
        let local_queue = record.spec.local_queue.clone();
        let by_name = || Some(self.quotas.queues.get(self.cluster_queue_of(&local_queue)?)?.id);
        Some(Entry { queue: workload.queue().or_else(by_name), local_queue, standing })
    }
}

/// A preempted workload keeps its place. One that failed to start goes to the back.
fn queue_time(record: &WorkloadRecord, by_eviction: bool) -> Timestamp {
    let setback = record.true_condition(EVICTED).filter(|evicted| {
        evicted.reason == "AdmissionCheck" || (by_eviction && evicted.reason == "PodsReadyTimeout")
    });
    setback.map_or(record.spec.created, |evicted| evicted.last_transition_time.0)
}
