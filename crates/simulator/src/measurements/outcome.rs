//! What became of each job. Every figure about jobs is a sum over these.

use quotum_control::Explanation;
use quotum_engine::QueueId;
use quotum_ledger::{Gpus, Millis};
use quotum_reconcile::Name;

/// What has happened to a job before its present run.
#[derive(Clone, Copy, Default)]
pub struct JobHistory {
    pub first_start: Option<Millis>,
    /// How often the job was evicted, or lost a node that admission does not replace.
    pub evictions: u32,
    /// How often the job lost a run to a Node or a GPU.
    pub interruptions: u32,
    /// The run time that checkpoints have kept of the runs that were stopped.
    pub kept: Millis,
}

impl JobHistory {
    /// A number that grows whenever the job loses a run or an admission.
    pub fn losses(self) -> u32 {
        self.evictions + self.interruptions
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobName {
    /// An index into the rows of the trace.
    Row(usize),
    Object(Name),
}

#[derive(Clone)]
pub enum Fate {
    Finished,
    Running,
    Waiting,
    Deleted,
    /// The job was stopped at its maximum execution time, or at its deadline.
    TimedOut,
}

/// A job that has been submitted, as it is at some moment.
#[derive(Clone)]
pub struct JobOutcome {
    pub name: JobName,
    /// The ClusterQueue in which the job last ran, or else the one in which it waits.
    pub queue: Option<QueueId>,
    /// The GPUs that the job asks for.
    pub gpus: Gpus,
    pub submitted: Millis,
    pub history: JobHistory,
    /// The start of the run that was not lost, if there is one.
    pub kept_since: Option<Millis>,
    pub end: Option<Millis>,
    pub fate: Fate,
    /// Why the job waits, or waited when it was deleted.
    pub why: Option<Explanation>,
}

impl JobOutcome {
    /// A job that has yet to start, and is in no ClusterQueue.
    pub(crate) fn waiting(name: JobName, gpus: Gpus, submitted: Millis) -> Self {
        let (queue, history, kept_since, end, why) = Default::default();
        Self { name, queue, gpus, submitted, history, kept_since, end, fate: Fate::Waiting, why }
    }

    pub(crate) fn deleted(self, at: Millis) -> Self {
        match self.end {
            Some(_) => self,
            None => Self { fate: Fate::Deleted, end: Some(at), ..self },
        }
    }

    /// Whether the job has never started, and would not even if nothing else ran.
    pub fn never_fits(&self) -> bool {
        self.history.first_start.is_none()
            && self.why.as_ref().is_some_and(|it| it.reason.never_fits())
    }

    /// The time from the job's submission to its first start.
    pub fn wait(&self) -> Option<Millis> {
        Some((self.history.first_start? - self.submitted).max(Millis::ZERO))
    }

    /// The time from the job's submission to its end, or else to `now`, less the run time that it kept. Absent if it
    /// never fits.
    pub fn delay(&self, now: Millis) -> Option<Millis> {
        let until = self.kept_since.or(self.end).unwrap_or(now);
        (!self.never_fits()).then(|| (until - self.submitted - self.history.kept).max(Millis::ZERO))
    }

    /// The run time that the job has kept, up to its end or else to `now`.
    pub fn run_time(&self, now: Millis) -> Millis {
        let last = self.kept_since.map(|since| self.end.unwrap_or(now) - since);
        self.history.kept + last.unwrap_or_default()
    }
}
