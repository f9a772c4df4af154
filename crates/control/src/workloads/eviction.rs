//! Evictions that have been decided. What is written on a victim names its preemptor, and what is
//! written on a waiting Workload names its truce, so both outlast a restart.

use foldhash::HashMap;
use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{EVICTED, PREEMPTED, QUOTA_RESERVED};
use quotum_engine::{PreemptionReason, WorkloadId};

use super::{OUTGROWN, Transition, WorkloadRecord};
use crate::{Control, Event};

const OPENING: &str = "Preempted to accommodate a workload (UID: ";
pub(super) const TRUCE: &str = "Preempting would repeat a loop of evictions";
pub(super) const START_REFUSED: &str = "StartRefused";
pub(super) const PREEMPTING: &str = "Pending the preemption of";
const UNKNOWN: &str = "UNKNOWN";

pub(crate) struct Eviction {
    pub reason: &'static str,
    /// The reason of the `Preempted` condition.
    pub(super) ground: Option<&'static str>,
    pub message: String,
    to_preemptor: Option<Event>,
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

    pub(super) fn for_refused_start() -> Self {
        let message = "The API server keeps refusing to start the job".into();
        Self { reason: START_REFUSED, ground: None, message, to_preemptor: None }
    }

    pub fn record(&self, transition: &mut Transition) {
        let Some(ground) = self.ground else { return };
        transition.set(PREEMPTED, true, ground, &self.message);
        transition.announce(PREEMPTED, &self.message);
        transition.events.extend(self.to_preemptor.clone());
        transition.mark_events_notable();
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
        ground: PreemptionReason,
    ) -> Option<Eviction> {
        let (reason, why) = match ground {
            PreemptionReason::Priority => ("InClusterQueue", "prioritization in the ClusterQueue"),
            PreemptionReason::Reclamation => {
                ("InCohortReclamation", "reclamation within the cohort")
            }
            PreemptionReason::FairSharing => {
                ("InCohortFairSharing", "Fair Sharing within the cohort")
            }
            PreemptionReason::ReclamationWhileBorrowing => {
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
                record.meta.event(name.key(Kind::Workload), "PreemptedWorkload", message)
            }),
        })
    }

    fn queue_path(&self, id: WorkloadId) -> Option<String> {
        let accounts = self.engine.path(self.engine.workload(id)?.queue()?);
        Some(
            accounts
                .fold(String::new(), |below, it| format!("/{}{below}", self.engine.name_of(it))),
        )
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
                self.engine.restore_preemption_ban(id);
            }
        }
    }

    pub(crate) fn restore_claims(&mut self) {
        let by_uid: HashMap<&str, &WorkloadRecord> =
            self.workloads.values().map(|record| (&*record.meta.uid, &**record)).collect();
        let claims = self.workloads.values().filter_map(|victim| {
            let preempted = victim.true_condition(PREEMPTED)?;
            let (uid, _) = preempted.message.strip_prefix(OPENING)?.split_once(',')?;
            // One that was evicted since, or no longer says that it waits for victims, has had its turn.
            let since = &preempted.last_transition_time;
            let preemptor = by_uid.get(uid).filter(|preemptor| {
                let said = preemptor.status.condition(QUOTA_RESERVED).map(|it| &it.message);
                preemptor.true_condition(EVICTED).is_none_or(|it| it.last_transition_time <= *since)
                    && (victim.reservation().is_some()
                        || said.is_none_or(|it| it.contains(PREEMPTING)))
            });
            Some((preemptor.and_then(|it| it.id), victim.id?))
        });
        for (preemptor, victim) in claims {
            self.engine.restore_preemption(preemptor, victim);
        }
    }
}
