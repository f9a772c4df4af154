//! Changing the course of a run, for a question about what would happen.

use quotum_reconcile::Key;
use quotum_usage::Millis;

use super::{Reports, SimulatedCluster};
use crate::{Error, OpenEndedJob};

impl SimulatedCluster {
    /// Applies the input that is due now, and leaves every decision to the next step.
    pub fn apply_inputs(&mut self) -> Result<(), Error> {
        self.is_undecided = true;
        self.arrive(self.clock.now)?;
        self.measure();
        Ok(())
    }

    /// Schedules the scenario's change, after all other input of that instant.
    pub fn schedule_change(&mut self, at: Millis) {
        if self.inputs.change_brings_nodes() {
            self.scheduler.require_nodes();
        }
        self.inputs.schedule_change(at);
    }

    /// Applies the scenario's change now, and returns the objects in it. Nothing is decided yet.
    pub fn apply_change(&mut self) -> Result<Vec<Key>, Error> {
        let keys = self.change().cloned().collect();
        self.schedule_change(self.clock.now);
        self.apply_inputs()?;
        Ok(keys)
    }

    /// Decides all that can be decided with no time passing. From now on, victims stop at once.
    pub fn settle_at_once(&mut self) -> Result<(), Error> {
        let (jobs, _, context) = self.split();
        jobs.stop_at_once(&context);
        self.step(self.clock.now)
    }

    /// Drops the manifests and rows that are still to come. Scheduled deletions are kept.
    pub fn drop_arrivals(&mut self) {
        self.inputs.keep_only_deletions();
        self.rows.drop_unsubmitted();
    }

    /// Stops keeping statuses and measurements up to date, for a run in which only starts matter.
    pub fn stop_reporting(&mut self) {
        self.reports = Reports::Off;
    }

    /// The jobs that have not finished, and do not say how long they run.
    pub fn open_ended_jobs(&self) -> Vec<OpenEndedJob> {
        self.jobs.open_ended(self.control(), self.clock.now)
    }

    /// Gives an open-ended job a run time. Returns whether it can end, which a serving one cannot.
    pub fn set_run_time(&mut self, job: &Key, length: Millis) -> bool {
        let (jobs, _, mut context) = self.split();
        jobs.set_run_time(job, length, &mut context)
    }
}
