//! Changing the course of a run, for a question about what would happen.

use quotum_api::{Kind, MILLI_PER_GPU, Object};
use quotum_control::WaitCategory;
use quotum_engine::WorkloadId;
use quotum_input::Demand;
use quotum_ledger::Millis;
use quotum_reconcile::{Key, Name};
use serde_json::Value;

use super::{Reports, SimulatedCluster};
use crate::{Error, JobId, OpenEndedJob, kubectl, rows};

impl SimulatedCluster {
    /// Applies the input that is due now, and leaves every decision to the next step.
    pub fn apply_inputs(&mut self) -> Result<(), Error> {
        self.is_undecided = true;
        self.forget_eviction_loop();
        self.arrive(self.clock.now)?;
        self.control_mut().review_budgets();
        self.measure();
        Ok(())
    }

    /// Schedules the scenario's change at its own times, and none of it before `earliest`. Each part comes after all
    /// other input of its instant.
    pub fn schedule_change(&mut self, earliest: Millis) {
        self.schedule_part_of_change(earliest, Millis::MAX);
    }

    /// When the next part of the scenario's change is due.
    pub fn next_change(&self) -> Option<Millis> {
        Some(self.inputs.next_change()?.max(self.clock.now))
    }

    /// Applies the part of the scenario's change that is due, and returns the objects in it. Nothing is decided yet.
    pub fn apply_due_change(&mut self) -> Result<Vec<Key>, Error> {
        let keys = self.schedule_part_of_change(self.clock.now, self.clock.now);
        self.apply_inputs()?;
        Ok(keys)
    }

    fn schedule_part_of_change(&mut self, earliest: Millis, due_by: Millis) -> Vec<Key> {
        let (keys, brings_nodes) = self.inputs.schedule_change(earliest, due_by, &self.webhooks);
        if brings_nodes {
            self.scheduler.require_nodes();
        }
        keys
    }

    /// Applies a JSON merge patch as a user would, unless a webhook refuses it. Nothing is decided yet.
    pub fn edit(&mut self, key: &Key, patch: &Value) -> Result<(), Error> {
        let (_, _, mut context) = self.split();
        kubectl::edit(key, patch, &mut context);
        self.apply_inputs()
    }

    /// Shows admission a Node as it would be after a repair. The store keeps the old one, or the fleet's reconciler would
    /// undo that.
    pub fn assume_node(&mut self, key: &Key, node: &Value) -> Result<(), Error> {
        let mut node = node.clone();
        node["metadata"]["resourceVersion"] = "assumed".into();
        let node =
            Object::decode(Kind::Node, &node).map_err(|it| Error::Undecodable(key.clone(), it))?;
        self.control_mut().observe(&node, None);
        self.apply_inputs()
    }

    /// Gives a waiting row another demand, and perhaps another priority. Nothing is decided yet.
    pub fn edit_row(
        &mut self,
        id: WorkloadId,
        demand: &Demand,
        priority: Option<i32>,
    ) -> Result<(), Error> {
        self.rows.replace_request(id, demand, priority, self.reconcilers.control_mut());
        self.apply_inputs()
    }

    /// Whether each LocalQueue could ever start a job of one pod that asks for one GPU and nothing else. The cluster is
    /// left with those jobs in its queues, so this uses it up.
    pub fn could_run_a_plain_job(mut self, local_queues: &[Name]) -> Vec<bool> {
        let demand = Demand {
            pods: 1,
            milli_gpus: MILLI_PER_GPU,
            cpu: None,
            memory: None,
            gpu_model: None,
            topology: None,
            recorded_gpus: Vec::new(),
        };
        let could_run = |name| {
            let id = rows::add_trial_row(name, &demand, self.reconcilers.control_mut(), self.clock);
            self.control_mut().review_limits();
            self.control_mut().review_budgets();
            let why = self.why_waiting(&JobId::Row(id), Some(id));
            why.is_none_or(|it| it.reason.category() > WaitCategory::Inadmissible)
        };
        local_queues.iter().map(could_run).collect()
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
        self.forget_eviction_loop();
        let (jobs, _, mut context) = self.split();
        jobs.set_run_time(job, length, &mut context)
    }
}
