//! Evictions that have been decided. What is written on a victim names its preemptor, and what is
//! written on a waiting Workload names its truce, so both outlast a restart.

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{EVICTED, PREEMPTED, QUOTA_RESERVED};
use quotum_engine::{Ground, WorkloadId};

use super::refusals::LASTING_FAILURE;
use super::{OUTGROWN, Transition, WorkloadRecord};
use crate::{Control, Key, Name, Notice};

const OPENING: &str = "Preempted to accommodate a workload (UID: ";
pub(super) const TRUCE: &str = "Preempting would repeat a loop of evictions";
const STOP_PATIENCE: SignedDuration = SignedDuration::from_mins(15);
/// A suspended job that still counts pods may have some that quotum cannot see.
const SUSPENDED_PATIENCE: SignedDuration = SignedDuration::from_hours(6);
const UNKNOWN: &str = "UNKNOWN";

pub(crate) struct Eviction {
    pub reason: &'static str,
    /// The reason of the `Preempted` condition.
    ground: Option<&'static str>,
    pub message: String,
    to_preemptor: Option<Notice>,
}

impl Eviction {
    /// It counts as a preemption so that the workload goes straight back to its place in line.
    pub fn revocation() -> Self {
        let message = "Preempted because its quota was already in use when it was reserved".into();
        Self { reason: PREEMPTED, ground: None, message, to_preemptor: None }
    }

    pub fn for_lost_nodes(hosts: &str) -> Self {
        let message = format!(
            "Workload was evicted as there was no replacement for unhealthy node(s): {hosts}"
        );
        Self { reason: "NodeFailures", ground: None, message, to_preemptor: None }
    }

    pub fn for_larger_pods(how: &str) -> Self {
        let message = format!("{how}, and the queue has no room for the difference");
        Self { reason: OUTGROWN, ground: None, message, to_preemptor: None }
    }

    pub fn record(&self, transition: &mut Transition) {
        let Some(ground) = self.ground else { return };
        transition.set(PREEMPTED, true, ground, &self.message);
        transition.announce(PREEMPTED, &self.message);
        transition.notices.extend(self.to_preemptor.clone());
    }
}

pub(super) fn preempting_queue(message: &str) -> Option<&str> {
    let (path, _) = message.split_once("; preemptor path: ")?.1.split_once(';')?;
    path.rsplit('/').next()
}

impl Control {
    pub(super) fn preemption(
        &self,
        by: WorkloadId,
        victim: WorkloadId,
        ground: Ground,
    ) -> Option<Eviction> {
        let (reason, why) = match ground {
            Ground::Priority => ("InClusterQueue", "prioritization in the ClusterQueue"),
            Ground::Reclamation => ("InCohortReclamation", "reclamation within the cohort"),
            Ground::FairSharing => ("InCohortFairSharing", "Fair Sharing within the cohort"),
            Ground::ReclamationWhileBorrowing => {
                ("InCohortReclaimWhileBorrowing", "reclamation within the cohort while borrowing")
            }
        };
        let preemptor =
            self.workload_by_id.get(&by).and_then(|it| self.workloads.get_key_value(it));
        let uid = preemptor.map_or(UNKNOWN, |(_, it)| &it.meta.uid);
        let job_uid =
            preemptor.and_then(|(_, it)| it.spec.job_uid_label.as_deref()).unwrap_or(UNKNOWN);
        let (ours, theirs) = (self.queue_path(by)?, self.queue_path(victim)?);
        let victim = self.workload_by_id.get(&victim)?;
        Some(Eviction {
            reason: PREEMPTED,
            ground: Some(reason),
            message: format!(
                "{OPENING}{uid}, JobUID: {job_uid}) due to {why}; preemptor path: {ours}; preemptee path: {theirs}"
            ),
            to_preemptor: preemptor.map(|(name, record)| {
                let message = format!("Preempted workload {victim} in {theirs} due to {why}");
                record.meta.notice(name.key(Kind::Workload), "PreemptedWorkload", message)
            }),
        })
    }

    fn queue_path(&self, id: WorkloadId) -> Option<String> {
        let accounts = self.engine.path(self.engine.workload(id)?.queue()?);
        Some(
            accounts.fold(String::new(), |below, it| {
                format!("/{}{below}", self.engine.account_name(it))
            }),
        )
    }

    /// Somebody waits for a start or a stop that this write was part of.
    pub(crate) fn note_refusal(&mut self, target: &Key, retry_at: Timestamp) -> Option<()> {
        let name = match target.kind {
            Kind::Workload => &target.name,
            Kind::Pod => self.pod_usage.workload_of(&target.name)?,
            _ => self.workload_of(target)?,
        };
        let (name, is_own) = (name.clone(), target.kind == Kind::Workload);
        let record = self.workloads.get_mut(&name)?;
        if record.reserving {
            // It must not keep the quota from others.
            is_own
                .then(|| record.refusals.get_or_insert_default())?
                .refuse_admission(self.now, retry_at);
        } else {
            let is_lasting = self.now.duration_until(retry_at) >= LASTING_FAILURE;
            let is_victim = record.is_evicted() || (is_own && record.is_doomed());
            record.reservation().filter(|_| is_victim && is_lasting)?;
            self.pass_over(&name)?;
        }
        self.sync_workload(&name);
        Some(())
    }

    fn pass_over(&mut self, name: &Name) -> Option<()> {
        let record = self.workloads.get(name)?;
        // One whose eviction is not yet written comes to no harm, so there is no limit to those.
        let harmed = record
            .refusals
            .as_ref()
            .filter(|it| record.is_evicted() && !it.is_passed_over(self.now));
        let preemptor = harmed.and_then(|it| self.workload_by_id.get(&it.preemptor?));
        if let Some(preemptor) = preemptor.and_then(|it| self.workloads.get_mut(it)) {
            preemptor.refusals.get_or_insert_default().give_up_victim(self.now).then_some(())?;
        }
        let record = self.workloads.get_mut(name)?;
        record.refusals.get_or_insert_default().pass_over(self.now);
        if !self.agenda.is_in_doubt(&name.key(Kind::Workload)) {
            record.eviction.take_if(|it| it.ground.is_some());
        }
        Some(())
    }

    /// Whether preemptors should look elsewhere.
    pub(super) fn is_unstoppable(&self, name: &Name, record: &WorkloadRecord) -> bool {
        record.refusals.as_ref().is_some_and(|it| it.is_passed_over(self.now))
            || self.stop_deadline(name, record).is_some_and(|at| at <= self.now)
    }

    /// For a victim that takes every write and does not stop, as when its controller is down.
    pub(super) fn stop_deadline(&self, name: &Name, record: &WorkloadRecord) -> Option<Timestamp> {
        let evicted = record.reservation().and(record.true_condition(EVICTED))?;
        let pods = self.pod_usage.of(name);
        let (since, patience) = match self.job_of(record) {
            // Its pods have their grace period, however long.
            _ if pods.holding > pods.staying => (self.now, STOP_PATIENCE),
            Some((_, job)) if job.is_suspended => {
                (evicted.last_transition_time.0, SUSPENDED_PATIENCE)
            }
            _ => (evicted.last_transition_time.0, STOP_PATIENCE),
        };
        since.checked_add(patience).ok()
    }

    /// An edit of a quota ends a truce, and the last leader may not have seen one.
    pub(crate) fn restore_truces(&mut self) {
        if self.quotas.queues.values().any(|it| it.has_unseen_edit()) {
            return;
        }
        for record in self.workloads.values() {
            let reserved = record.status.condition(QUOTA_RESERVED);
            if let Some(id) =
                record.id.filter(|_| reserved.is_some_and(|it| it.message.ends_with(TRUCE)))
            {
                self.engine.restore_truce(id);
            }
        }
    }

    pub(crate) fn restore_claims(&mut self) {
        let by_uid: HashMap<&str, &WorkloadRecord> =
            self.workloads.values().map(|record| (&*record.meta.uid, &**record)).collect();
        let claims = self.workloads.values().filter_map(|victim| {
            let preempted = victim.true_condition(PREEMPTED)?;
            let (uid, _) = preempted.message.strip_prefix(OPENING)?.split_once(',')?;
            let preemptor = by_uid.get(uid)?;
            // One that was evicted since has had its turn.
            let since = &preempted.last_transition_time;
            let is_spent = (preemptor.true_condition(EVICTED))
                .is_some_and(|it| it.last_transition_time > *since);
            (!is_spent).then_some((preemptor.id?, victim.id?))
        });
        for (preemptor, victim) in claims {
            self.engine.restore_claim(preemptor, victim);
        }
    }
}
