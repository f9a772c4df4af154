//! What comes of a write to a Workload, its job or its pods that keeps failing.

use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_api::kueue::names::conditions::EVICTED;

use super::{Eviction, WorkloadRecord};
use crate::{Control, Key, Name, Outcome};

/// The backoff doubles, so a write has been failing for about as long as its next retry is away.
/// Giving up a start or a write of unknown outcome costs more than choosing another victim.
const REFUSED_STOP: SignedDuration = SignedDuration::from_secs(3);
const REFUSED_START: SignedDuration = SignedDuration::from_secs(12);
const UNKNOWN_OUTCOME: SignedDuration = SignedDuration::from_secs(25);

const STOP_PATIENCE: SignedDuration = SignedDuration::from_mins(15);
/// A suspended job that still counts pods may have some that quotum cannot see.
const SUSPENDED_PATIENCE: SignedDuration = SignedDuration::from_hours(6);

impl Control {
    pub(crate) fn note_failure(
        &mut self,
        target: &Key,
        outcome: &Outcome,
        retry_at: Timestamp,
    ) -> Option<()> {
        let backoff = self.now.duration_until(retry_at);
        let is_refused = *outcome == Outcome::Refused;
        (is_refused || (*outcome == Outcome::Unknown && backoff >= UNKNOWN_OUTCOME))
            .then_some(())?;
        let name = match target.kind {
            Kind::Workload => &target.name,
            Kind::Pod => self.pod_usage.workload_of(&target.name)?,
            _ => self.workload_of(target)?,
        };
        let (name, is_own) = (name.clone(), target.kind == Kind::Workload);
        let record = self.workloads.get(&name)?;
        let is_unstarted =
            self.job_of(record).is_some_and(|(key, job)| key == target && job.is_suspended);
        let is_start = is_unstarted && record.may_run() && !record.is_doomed();
        let is_stop = record.reservation().is_some()
            && (record.is_evicted() || (is_own && record.is_doomed()));
        let (now, record) = (self.now, self.workloads.get_mut(&name)?);
        if is_own && record.reserving {
            let refusals = record.refusals.get_or_insert_default();
            refusals.refuse_admission(now, retry_at);
            if !is_refused {
                refusals.set_aside(now);
            }
        } else if is_start && backoff >= REFUSED_START {
            let refusals = record.refusals.get_or_insert_default();
            refusals.refuse_admission(now, retry_at);
            refusals.set_aside(now);
            record.eviction = Some(Box::new(Eviction::for_refused_start()));
            self.work_queue.mark(name.key(Kind::Workload));
        } else if is_stop && backoff >= REFUSED_STOP {
            self.pass_over(&name)?;
        } else {
            return None;
        }
        self.sync_workload(&name);
        Some(())
    }

    fn pass_over(&mut self, name: &Name) -> Option<()> {
        let record = self.workloads.get(name)?;
        // One whose eviction is certainly not written comes to no harm, so there is no limit to those.
        let is_harmed =
            record.is_evicted() || self.work_queue.is_in_doubt(&name.key(Kind::Workload));
        let new = record.refusals.as_ref().filter(|it| is_harmed && !it.is_passed_over(self.now));
        let preemptor = new.and_then(|it| self.workload_by_id.get(&it.preemptor?));
        if let Some(preemptor) = preemptor.and_then(|it| self.workloads.get_mut(it)) {
            preemptor.refusals.get_or_insert_default().give_up_victim(self.now).then_some(())?;
        }
        let record = self.workloads.get_mut(name)?;
        record.refusals.get_or_insert_default().pass_over(self.now);
        record.eviction.take_if(|it| !is_harmed && it.ground.is_some());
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
        // Before this leader, there may have been nobody to stop it or to release it.
        let told_at = evicted.last_transition_time.0.max(self.leading_since);
        let pods = self.pod_usage.of(name);
        let (since, patience) = match self.job_of(record) {
            // Its pods have their grace period, however long.
            _ if pods.holding > pods.staying => (self.now, STOP_PATIENCE),
            Some((_, job)) if job.is_suspended => (told_at, SUSPENDED_PATIENCE),
            _ => (told_at, STOP_PATIENCE),
        };
        since.checked_add(patience).ok()
    }
}
