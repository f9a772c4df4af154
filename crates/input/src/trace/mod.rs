//! Job traces: logs with one job in each row.

mod cells;
mod column;
mod demands;
mod details;
mod dialect;
mod header;
mod mapping;
mod models;
mod names;
mod notes;
mod open_ends;
mod reader;
mod records;
mod references;
mod slurm;
mod swf;
mod time_unit;
mod timeline;
mod titles;
mod unit;

use std::borrow::Cow;
use std::num::NonZeroU32;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use quotum_api::{MILLI_PER_GPU, Quantity};

use details::Details;
pub use mapping::ColumnRule;
pub use names::{namespace_name, object_name};
pub(crate) use reader::read;

/// What the user says about the logs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Options<'a> {
    pub columns: &'a [ColumnRule],
    /// The zone of dates that name none, if that is not UTC.
    pub time_zone: Option<&'a TimeZone>,
    /// How many of Slurm's shards make one GPU.
    pub shards_per_gpu: Option<NonZeroU32>,
    /// Whether each component of a Slurm job stays a row.
    pub is_for_bill: bool,
}

/// The jobs of all trace files. Rows share their queues and demands, to stay small.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The rows in the order of submission. Ties keep the order of the files.
    pub rows: Vec<Row>,
    pub queues: Vec<QueueRef>,
    pub demands: Vec<Demand>,
    /// The names of the priority classes that rows name.
    pub priority_classes: Vec<String>,
    /// The date from which submissions count, if the logs have dates: the earliest, or where an SWF log starts.
    pub first_date: Option<Timestamp>,
    /// Sentences about what was left out of the logs, or assumed about them, that changes a figure.
    pub caveats: Vec<String>,
    files: Vec<String>,
    /// The names of all rows, end to end.
    names: String,
    details: Vec<Details>,
    users: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The time of submission, from the start of the run, or from [`Trace::first_date`] if there is one.
    pub submit_ms: i64,
    pub duration_ms: i64,
    /// An index into [`Trace::queues`].
    pub queue: u32,
    /// An index into [`Trace::demands`].
    pub demand: u32,
    pub priority: Priority,
    name: Name,
    /// An index into [`Trace::details`], or [`NO_DETAILS`].
    details: u32,
}

const NO_DETAILS: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Priority {
    /// The cell is empty, which gives the row the default PriorityClass if there is one.
    Default,
    Value(i32),
    /// An index into [`Trace::priority_classes`]. A class can change during a run.
    Class(u32),
}

#[derive(Clone, Copy, Debug)]
enum Name {
    Given { start: u32, length: u32 },
    Origin { file: u32, line: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QueueRef {
    Cluster(String),
    Local { namespace: String, name: String },
}

/// What a job asks for. Amounts are the whole job's, not one pod's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Demand {
    pub pods: u32,
    /// The GPUs, in thousandths.
    pub milli_gpus: i64,
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
    pub gpu_model: Option<String>,
    pub topology: Option<String>,
    /// The GPUs as Slurm recorded them, where one model and thousandths cannot say that. Otherwise it is empty.
    pub recorded_gpus: Vec<ModelGpus>,
}

/// Some GPUs of one model. They are a ratio, since a MIG slice is a seventh of a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModelGpus {
    pub model: Option<String>,
    pub parts: i64,
    pub parts_per_gpu: i64,
}

impl Demand {
    /// The model that a demand counts for, which is the first that it accepts.
    pub fn first_model(&self) -> Option<&str> {
        self.gpu_model.as_deref()?.split('|').next()
    }

    /// The exact GPUs of each model. A model may come up twice.
    pub fn gpus_by_model(&self) -> Vec<ModelGpus> {
        if !self.recorded_gpus.is_empty() || self.milli_gpus == 0 {
            return self.recorded_gpus.clone();
        }
        let model = self.first_model().map(Into::into);
        vec![ModelGpus { model, parts: self.milli_gpus, parts_per_gpu: MILLI_PER_GPU }]
    }
}

impl Trace {
    /// How long a row waited for its first start on the system that wrote the log.
    pub fn recorded_wait_ms(&self, row: &Row) -> Option<i64> {
        self.details(row)?.wait_ms
    }

    pub fn user(&self, row: &Row) -> Option<&str> {
        Some(&self.users[self.user_index(row)? as usize])
    }

    /// A number for a row's user, which is the same for all rows of that user. The numbers count from 0.
    pub fn user_index(&self, row: &Row) -> Option<u32> {
        self.details(row)?.user
    }

    /// The longest that a row was allowed to run. Absent if it had no limit, or the log does not say.
    pub fn time_limit_ms(&self, row: &Row) -> Option<i64> {
        self.details(row)?.time_limit_ms.map(i64::from)
    }

    /// The time between a row's checkpoints, which is positive. Absent if it makes none.
    pub fn checkpoint_every_ms(&self, row: &Row) -> Option<i64> {
        self.details(row)?.checkpoint_every_ms.map(i64::from)
    }

    /// Whether the log says that a row is evictable.
    pub fn is_evictable(&self, row: &Row) -> bool {
        self.details(row).is_some_and(|it| it.is_evictable)
    }

    /// A number that the rows of one Slurm job share, such as its runs and its components. Absent for a row of another
    /// log, which is a job of its own.
    pub fn job_number(&self, row: &Row) -> Option<NonZeroU32> {
        self.details(row)?.job_number
    }

    /// Stores a name, unless it is empty or there is no room for it.
    fn add_name(&mut self, name: &str) -> Option<Name> {
        let start = u32::try_from(self.names.len()).ok().filter(|_| !name.is_empty())?;
        self.names.push_str(name);
        Some(Name::Given { start, length: name.len() as u32 })
    }

    fn details(&self, row: &Row) -> Option<&Details> {
        self.details.get(row.details as usize)
    }

    /// A row's name: what the `name` column says, or else `file:line`.
    pub fn name(&self, row: &Row) -> Cow<'_, str> {
        match row.name {
            Name::Given { start, length } => self.names[start as usize..][..length as usize].into(),
            Name::Origin { file, line } => format!("{}:{line}", self.files[file as usize]).into(),
        }
    }
}
