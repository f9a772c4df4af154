//! Why a job waits. `docs/explain.md` defines each field.

use std::fmt;

use serde::Serialize;

use crate::text::{count, counted, duration, printable, some_of};
use crate::{Budget, JobRow};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub job: String,
    pub kind: String,
    pub workload: Option<String>,
    pub queue: Option<String>,
    /// The moment of the answer.
    pub at: String,
    pub state: JobState,
    pub reasons: Vec<String>,
    pub limits: Vec<Limit>,
    /// Who holds what the job waits for, the largest first.
    pub holders: Vec<Holder>,
    /// The job's place in its queue, counted from 1.
    pub position: Option<u64>,
    pub waiting: u64,
    pub evicts: Vec<String>,
    pub starts_in_seconds: Option<f64>,
    pub starts_at: Option<String>,
    pub assumption: Option<String>,
    /// The time by which the job has been promised a start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_start: Option<String>,
    /// The budget that holds the job, or that has it yield.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// How many running jobs there are for whose end there is no guess.
    pub endless_jobs: u64,
    /// Changes of which each would start the job now, the smallest first.
    pub changes: Vec<Remedy>,
    /// The job would have its quota if the pods that are stopping were gone, so no change has been looked for.
    #[serde(skip)]
    pub needs_no_change: bool,
    /// What becomes of a row when its whole log is played.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<JobRow>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum JobState {
    Running,
    #[default]
    Waiting,
    NeverFits,
    Finished,
}

/// A limit that keeps a job waiting. Amounts are Kubernetes quantities.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limit {
    pub kind: String,
    pub name: String,
    pub resource: Option<String>,
    pub flavor: Option<String>,
    pub short_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub job: String,
    pub queue: String,
    pub resource: String,
    pub amount: String,
    pub is_borrowing: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Remedy {
    pub description: String,
    pub edits: Vec<Edit>,
    /// How many running jobs the change would stop.
    pub evictions: u64,
    /// The names of those jobs.
    pub victims: Vec<String>,
}

/// A change to one figure of one object.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    pub kind: String,
    pub name: String,
    pub field: String,
    pub flavor: Option<String>,
    pub resource: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    /// The class that gives a job its new priority.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class: Option<String>,
    /// When the edit applies, if that is later than the rest of a plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
}

impl Edit {
    /// What is edited, such as `nominalQuota of cpu in default`.
    pub fn subject(&self) -> String {
        let resource = self.resource.iter().map(|it| format!(" of {it}"));
        let flavor = self.flavor.iter().map(|it| format!(" in {it}"));
        [self.field.clone()].into_iter().chain(resource).chain(flavor).collect()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verb = match self.state {
            JobState::Running => "is running",
            JobState::Waiting => "is waiting",
            JobState::NeverFits => "can never start",
            JobState::Finished => "has finished",
        };
        let queue =
            self.queue.as_ref().map(|it| format!(" in ClusterQueue {it}")).unwrap_or_default();
        let place = self
            .position
            .map(|it| format!(", number {} of {} in line", count(it), count(self.waiting)));
        let moment = self.outcome.iter().map(|_| format!(", at {}", self.at)).collect::<String>();
        let (kind, job, place) = (&self.kind, &self.job, place.unwrap_or_default());
        writeln!(f, "{}", printable(&format!("{kind} {job} {verb}{queue}{place}{moment}.")))?;
        if matches!(self.state, JobState::Waiting | JobState::NeverFits) {
            self.write_details(f)?;
        } else {
            self.reasons.iter().try_for_each(|it| writeln!(f, "  {}", printable(it)))?;
        }
        self.outcome
            .iter()
            .try_for_each(|it| writeln!(f, "\nWith the rest of the log, {}.", it.story()))
    }
}

impl Explanation {
    /// The `assumption` where no start can be foreseen, because some kind could not be listed.
    pub const UNLISTED: &str = "Unlisted";
    /// The `assumption` where the start is up to something that is not simulated, such as an admission check.
    pub const NOT_MODELLED: &str = "NotModelled";

    fn write_details(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f)?;
        let mut lines = |title: &str, texts: Vec<String>| {
            let mut titles = [title].into_iter().chain(std::iter::repeat(""));
            texts.iter().try_for_each(|it| {
                writeln!(f, "  {:9}{}", titles.next().unwrap_or(""), printable(it))
            })
        };
        lines("Why", self.reasons.clone())?;
        let holders = self.holders.iter().map(|it| {
            format!(
                "{} ({} {} in {}{})",
                it.job,
                it.amount,
                it.resource,
                it.queue,
                if it.is_borrowing { ", which borrows" } else { "" }
            )
        });
        lines("Held by", some_of(holders).into_iter().collect())?;
        lines("Evicts", some_of(self.evicts.iter().cloned()).into_iter().collect())?;
        lines(
            "Starts",
            (self.state == JobState::Waiting).then(|| self.start()).into_iter().collect(),
        )?;
        let changes = self.changes.iter().enumerate();
        let mut changes: Vec<_> = changes
            .map(|(at, it)| {
                let cost = some_of(it.victims.iter().cloned()).map(|names| match it.evictions {
                    1 => format!(", which evicts {names}"),
                    many => format!(", which evicts {}: {names}", counted(many, "job")),
                });
                format!(
                    "{}{}{}",
                    if at > 0 { "or " } else { "" },
                    it.description,
                    cost.unwrap_or_default()
                )
            })
            .collect();
        let is_unlisted = self.assumption.as_deref() == Some(Self::UNLISTED);
        let is_on_its_way =
            self.needs_no_change || self.starts_in_seconds == Some(0.0) || !self.evicts.is_empty();
        if changes.is_empty() && !self.limits.is_empty() && !is_on_its_way && !is_unlisted {
            changes.push(
                "no change of its quota, priority class or number of pods would start it now"
                    .into(),
            );
        }
        lines("To start", changes)
    }

    fn start(&self) -> String {
        let endless = counted(self.endless_jobs, "running job");
        let (Some(seconds), Some(at)) = (self.starts_in_seconds, &self.starts_at) else {
            return match self.endless_jobs {
                _ if self.assumption.is_some() => "unknown".into(),
                _ if self.limits.is_empty() && self.position.is_none() && self.budget.is_none() => {
                    "not until that changes".into()
                }
                0 => "not as things are".into(),
                _ => format!(
                    "unknown: for {endless} there is no run time, execution limit or history"
                ),
            };
        };
        let basis = match self.assumption.as_deref() {
            _ if seconds == 0.0 => return "now".into(),
            Some("ExecutionLimits") => "if jobs run to their execution limits",
            Some("QueueHistory") => "if jobs run as long as those of their queue have",
            _ => "if jobs run as long as they declare",
        };
        let caveat = if self.endless_jobs > 0 {
            format!(", and {endless} of unknown length never end")
        } else {
            String::new()
        };
        format!("in {}, at {at}, {basis} and nothing new arrives{caveat}", duration(seconds))
    }
}
