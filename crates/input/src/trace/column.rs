//! The columns of a trace.

use quotum_api::suggest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Queue,
    Submit,
    Duration,
    Gpus,
    Name,
    Pods,
    Priority,
    Cpu,
    Memory,
    GpuModel,
    Topology,
    User,
    Wait,
    Start,
    TimeLimit,
    CheckpointEvery,
    Evictable,
}

impl Column {
    pub const ALL: [Self; 17] = [
        Self::Queue,
        Self::Submit,
        Self::Duration,
        Self::Gpus,
        Self::Name,
        Self::Pods,
        Self::Priority,
        Self::Cpu,
        Self::Memory,
        Self::GpuModel,
        Self::Topology,
        Self::User,
        Self::Wait,
        Self::Start,
        Self::TimeLimit,
        Self::CheckpointEvery,
        Self::Evictable,
    ];
    /// The columns that a replay does not need, and whose faults are therefore no errors.
    pub const DETAILS: [Self; 6] = [
        Self::User,
        Self::Wait,
        Self::Start,
        Self::TimeLimit,
        Self::CheckpointEvery,
        Self::Evictable,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Submit => "submit",
            Self::Duration => "duration",
            Self::Gpus => "gpus",
            Self::Name => "name",
            Self::Pods => "pods",
            Self::Priority => "priority",
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::GpuModel => "gpu_model",
            Self::Topology => "topology",
            Self::User => "user",
            Self::Wait => "wait",
            Self::Start => "start",
            Self::TimeLimit => "time_limit",
            Self::CheckpointEvery => "checkpoint_every",
            Self::Evictable => "evictable",
        }
    }

    pub fn titled(title: &str) -> Option<Self> {
        let title = normalize(title);
        Self::ALL.into_iter().find(|column| column.name() == title)
    }

    pub fn is_required(self) -> bool {
        matches!(self, Self::Queue | Self::Submit | Self::Duration | Self::Gpus)
    }

    /// The column that an unknown title, such as `subimt` or `submit_time`, may be meant as.
    pub fn resembling(title: &str) -> Option<Self> {
        let title = normalize(title);
        let is_part = |column: &Self| title.contains(column.name().trim_end_matches('s'));
        // Too many unrelated titles are a letter or two from the short ones, as `state` is from `start`.
        let is_short = |it: &Self| matches!(it, Self::User | Self::Wait | Self::Start);
        match suggest(&title, Self::ALL.into_iter().filter(|it| !is_short(it)).map(Self::name)) {
            Some(name) => Self::titled(name),
            None => Self::ALL.into_iter().filter(|column| column.is_required()).find(is_part),
        }
    }
}

pub(super) fn normalize(title: &str) -> String {
    // Files that were joined end to end have a byte order mark before each header.
    title
        .trim_start_matches('\u{feff}')
        .trim()
        .trim_matches('"')
        .to_lowercase()
        .replace([' ', '-'], "_")
}
