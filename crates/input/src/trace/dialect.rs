//! The kinds of log, and where each has its columns.

use super::ColumnRule;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Csv,
    /// The output of `sacct --parsable2` or `--parsable`.
    Slurm,
    Swf,
}

impl Dialect {
    /// Recognises a dialect by its normalized titles. The delimiter alone does not tell, since a spreadsheet saves
    /// sacct's output with one of its own.
    pub fn of(titles: &[String], delimiter: u8) -> Self {
        let has = |names: &[&str]| titles.iter().any(|it| names.contains(&&**it));
        let is_slurm = has(&["jobid", "jobidraw"])
            && (delimiter == b'|' || has(&["alloctres", "reqtres", "allocgres", "reqgres"]));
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
                "submit=Eligible",
                "duration=ElapsedRaw",
                "duration=Elapsed",
                "duration=End-Start",
                "gpus=AllocTRES",
                "gpus=ReqTRES",
                "gpus=AllocGRES",
                "gpus=ReqGRES",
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
}
