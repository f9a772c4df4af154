//! The IDs of jobs: `7`, `7_3` for a task of an array, `7_[4-9%2]` for tasks that wait, and `7+1` for a component.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct JobId {
    /// A checksum of the cluster's name, since each numbers its own jobs. It is 0 for no name.
    pub cluster: u32,
    pub number: u32,
    pub task: Option<u32>,
    pub component: Option<u32>,
}

impl JobId {
    /// Reads an ID. That of several tasks is the array's own.
    pub fn parse(text: &str, cluster: &str) -> Option<Self> {
        let (number, rest) = text.split_at(text.find(['_', '+']).unwrap_or(text.len()));
        let after = |sign| rest.strip_prefix(sign).and_then(|it| it.parse().ok());
        let mut checksum = flate2::Crc::new();
        checksum.update(cluster.as_bytes());
        let (task, component) = (after('_'), after('+'));
        (rest.is_empty() || rest.starts_with("_[") || task.or(component).is_some()).then_some(())?;
        Some(Self { cluster: checksum.sum(), number: number.parse().ok()?, task, component })
    }

    /// The ID of the whole job that this may be a component of.
    pub fn whole(self) -> Self {
        Self { component: None, ..self }
    }
}

pub(super) fn is_title_of_id(cell: &str) -> bool {
    matches!(cell, "JobID" | "JobIDRaw")
}

/// The tasks of an array that share a row, as ranges with a first, a last and a step.
pub(super) struct Tasks(Vec<[u32; 3]>);

impl Tasks {
    pub fn of(id: &str) -> Option<Self> {
        let list = id.split_once("_[")?.1.split(['%', ']']).next()?;
        let ranges = list.split(',').filter_map(|range| {
            let (range, step) = range.split_once(':').unwrap_or((range, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some([first.parse().ok()?, last.parse().ok()?, step.parse().ok()?])
        });
        Some(Self(ranges.filter(|[first, last, step]| first <= last && *step > 0).collect()))
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|[first, last, step]| u64::from((last - first) / step) + 1).sum()
    }

    pub fn contains(&self, task: u32) -> bool {
        let has = |&[first, last, step]: &[u32; 3]| {
            (first..=last).contains(&task) && (task - first).is_multiple_of(step)
        };
        self.0.iter().any(has)
    }
}
