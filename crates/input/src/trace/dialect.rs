//! The logs of other schedulers, as rules for their columns and for the rows that are no job.

use super::ColumnRule;

/// The fields of the Standard Workload Format, which has no header.
pub(super) const SWF_TITLES: [&str; 18] = [
    "job",
    "submit",
    "wait",
    "run",
    "processors",
    "cpu_time",
    "used_memory",
    "requested_processors",
    "requested_time",
    "requested_memory",
    "status",
    "user",
    "group",
    "program",
    "swf_queue",
    "partition",
    "preceding_job",
    "think_time",
];

pub(super) const NEVER_RAN: &str = "never ran";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Csv,
    /// The output of `sacct --parsable2`.
    Slurm,
    Swf,
}

impl Dialect {
    /// Recognises a dialect by its normalized titles. The delimiter alone does not tell, since a spreadsheet saves
    /// sacct's output with one of its own.
    pub fn of(titles: &[String], delimiter: u8) -> Self {
        let has = |names: [&str; 2]| titles.iter().any(|it| names.contains(&&**it));
        let is_slurm =
            has(["jobid", "jobidraw"]) && (delimiter == b'|' || has(["alloctres", "reqtres"]));
        if is_slurm { Self::Slurm } else { Self::Csv }
    }

    /// The dialect's rules for columns. Of several for one column, the first applies whose title the log has.
    pub fn rules(self) -> impl Iterator<Item = ColumnRule> {
        let rules: &[&str] = match self {
            Self::Csv => &[],
            Self::Slurm => &[
                "name=JobID",
                "name=JobIDRaw",
                "queue=Account",
                "queue=User",
                "queue=Partition",
                "duration=ElapsedRaw",
                "duration=Elapsed",
                "duration=End-Start",
                "gpus=AllocTRES:tres",
                "gpus=ReqTRES:tres",
                "pods=NNodes",
                "priority==0",
                "time_limit=TimelimitRaw:m",
                "time_limit=Timelimit",
            ],
            Self::Swf => &[
                "name=job",
                "queue=user",
                "duration=run",
                "gpus=processors",
                "time_limit=requested_time",
            ],
        };
        rules.iter().filter_map(|it| it.parse().ok())
    }

    /// Why a row is left out, if it is, as in "are steps of a job". `cell` gives the text under a title.
    pub fn excuse<'a>(self, cell: impl Fn(&str) -> &'a str) -> Option<&'static str> {
        match self {
            Self::Slurm if ["jobid", "jobidraw"].iter().any(|it| cell(it).contains('.')) => {
                Some("are steps of a job")
            }
            Self::Slurm if matches!(cell("start"), "Unknown" | "None") => Some(NEVER_RAN),
            _ => None,
        }
    }
}
