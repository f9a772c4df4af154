//! Changing how long jobs take, for a question about what comes next or after an edit.

use quotum_api::Kind;
use quotum_control::Control;
use quotum_ledger::Millis;
use quotum_reconcile::Key;

use super::{JobControllers, JobPhase, SimulatedJob};
use crate::context::Context;

/// A job that has not finished, and does not say how long it runs.
pub struct OpenEndedJob {
    pub key: Key,
    /// How long the job has been running. Absent if it is not running.
    pub running_for: Option<Millis>,
}

impl JobControllers {
    /// Makes every job and pod stop without delay from now on.
    pub fn stop_at_once(&mut self, context: &Context) {
        self.pods.stop_at_once(context);
        self.jobs.for_each_mut(|_, it| it.timing.stops_in = Millis::ZERO);
        let stopping = self.jobs.iter().filter(|(_, it)| it.phase == JobPhase::Stopping);
        for key in stopping.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.set_phase(&key, JobPhase::Stopping, Some(context.clock.now));
        }
    }

    pub fn open_ended(&self, control: &Control, now: Millis) -> Vec<OpenEndedJob> {
        let mut all = Vec::new();
        for (key, job) in self.jobs.iter() {
            if job.timing.runs_for.is_none()
                && job.phase != JobPhase::Finished
                && !job.own_pods(key, control).iter().any(|it| self.pods.has_run_time(it))
            {
                let running_for = (job.phase == JobPhase::Running).then(|| now - job.start.0);
                all.push(OpenEndedJob { key: key.clone(), running_for });
            }
        }
        all
    }

    /// The run time that a job needs beyond its earlier runs. Absent unless checkpoints have shortened it.
    pub fn shortened_run_time(&self, key: &Key) -> Option<Millis> {
        let job = self.jobs.get(key).filter(|it| it.history.kept > Millis::ZERO)?;
        Some((job.timing.runs_for? - job.history.kept).max(Millis::ZERO))
    }

    /// Gives an open-ended job a run time. Returns whether the job can have one.
    pub fn set_run_time(&mut self, key: &Key, length: Millis, context: &mut Context) -> bool {
        let Some(job) = self.jobs.get_mut(key) else { return false };
        let pods = job.own_pods(key, context.control);
        if !pods.is_empty() {
            return pods.iter().all(|pod| self.pods.assume_run_time(pod, length, context));
        }
        job.timing.runs_for = Some(job.history.kept + length);
        if job.phase == JobPhase::Running {
            self.plan_end_again(key, context);
        }
        true
    }

    /// Moves the end of a running job whose run time or deadline has changed. An end that has passed comes now.
    pub(super) fn plan_end_again(&mut self, key: &Key, context: &Context) {
        if let (Some(job), Some(object)) =
            (self.jobs.get_mut(key), context.store.get_without_status(key))
        {
            let end = job.plan_end(key, object, job.start.0).map(|it| it.max(context.clock.now));
            self.set_phase(key, JobPhase::Running, end);
        }
    }
}

impl SimulatedJob {
    /// The pods that do the running for a Workload of pods.
    fn own_pods(&self, key: &Key, control: &Control) -> Vec<Key> {
        if !self.is_of_pods() {
            return Vec::new();
        }
        control.gated_pods_of(&key.name).map(|it| it.key(Kind::Pod)).collect()
    }
}
