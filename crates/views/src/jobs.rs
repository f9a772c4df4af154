//! What became of one job, as `simulate --jobs` writes it. `docs/simulate.md` defines each column.

use std::io::{self, Write};

use serde::Serialize;

use crate::text::{as_text_in_a_spreadsheet, counted, duration};

/// One job. Times are seconds, and moments count from the start of the run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobRow {
    pub name: String,
    pub queue: Option<String>,
    pub user: Option<String>,
    pub gpus: f64,
    pub submit: f64,
    /// The first start.
    pub start: Option<f64>,
    pub end: Option<f64>,
    /// The length of the run that was not lost.
    pub run_time: f64,
    pub delay: Option<f64>,
    pub evictions: u32,
    pub interruptions: u32,
    pub state: JobFate,
    pub recorded_wait: Option<f64>,
    pub time_limit: Option<f64>,
    /// Why the job waits, or waited when it was deleted.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum JobFate {
    Finished,
    Running,
    Waiting,
    NeverFits,
    Deleted,
    TimedOut,
}

impl JobRow {
    /// The job's fate, as the end of a sentence about it.
    pub fn story(&self) -> String {
        let start = match self.start.map(|it| it - self.submit) {
            None => return "it never starts".into(),
            Some(0.0) => "it starts at once".into(),
            Some(wait) => format!("it starts after {}", duration(wait)),
        };
        let evictions = match self.evictions {
            0 => String::new(),
            count => format!(", is evicted {}", counted(count.into(), "time")),
        };
        let end = match self.state {
            JobFate::Finished => {
                format!("finishes with a delay of {}", duration(self.delay.unwrap_or(0.0)))
            }
            _ => "never finishes".into(),
        };
        format!("{start}{evictions}, and {end}")
    }
}

/// Writes jobs as CSV, one at a time, since there can be millions.
pub struct JobCsv<Output: Write>(csv::Writer<Output>);

impl<Output: Write> JobCsv<Output> {
    pub fn new(output: Output) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(output);
        let header = "name,queue,user,gpus,submit,start,end,run_time,delay,evictions,interruptions,state,recorded_wait,time_limit,reason";
        writer.write_record(header.split(','))?;
        Ok(Self(writer))
    }

    pub fn write(&mut self, job: &JobRow) -> io::Result<()> {
        let text =
            |it: Option<&String>| it.map(|it| as_text_in_a_spreadsheet(it)).unwrap_or_default();
        let number = |it: Option<f64>| it.map(|it| it.to_string()).unwrap_or_default();
        let names = [Some(&job.name), job.queue.as_ref(), job.user.as_ref()].map(text);
        let figures =
            [Some(job.gpus), Some(job.submit), job.start, job.end, Some(job.run_time), job.delay]
                .map(number);
        let rest = [
            job.evictions.to_string(),
            job.interruptions.to_string(),
            format!("{:?}", job.state),
            number(job.recorded_wait),
            number(job.time_limit),
            text(job.reason.as_ref()),
        ];
        Ok(self.0.write_record(names.iter().chain(&figures).chain(&rest))?)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}
