//! What is known beforehand of how long a workload runs. The engine never learns its true duration.

use std::num::NonZeroU32;

use crate::Second;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunTime {
    /// The limit on the present run, or on the next.
    pub limit: TimeLimit,
    /// How long a holder waited for its admission checks. Its run begins after that.
    pub seconds_to_admission: u32,
    /// The workload has said that it can be evicted for a reserved start or a change of quota.
    pub is_evictable: bool,
    /// The expected length of the run. It is 0 in a queue that is not ordered by it.
    pub expected_seconds: u32,
    pub milli_gpus: u32,
    pub checkpoint_seconds: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeLimit {
    Seconds(u32),
    /// The workload has no limit, and may end at any time.
    #[default]
    Absent,
    /// The workload is a server, so nobody waits for its end.
    Endless,
}

/// The time by which a run is over. It is one number, since timelines compare little else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct End(i64);

impl End {
    /// The end of a run without a limit, which comes after every known time.
    pub const UNKNOWN: Self = Self(i64::MAX - 1);
    pub const NEVER: Self = Self(i64::MAX);

    #[inline]
    pub fn at(time: Second) -> Self {
        Self(time.0.min(Self::UNKNOWN.0 - 1))
    }

    #[inline]
    pub fn second(self) -> Option<Second> {
        (self < Self::UNKNOWN).then_some(Second(self.0))
    }
}

impl RunTime {
    pub const UNKNOWN: Self = Self {
        limit: TimeLimit::Absent,
        seconds_to_admission: 0,
        is_evictable: false,
        expected_seconds: 0,
        milli_gpus: 0,
        checkpoint_seconds: None,
    };

    /// The end of a run that begins at `start`.
    pub(crate) fn end(&self, start: Second) -> End {
        match self.limit {
            TimeLimit::Seconds(limit) => End::at(start.after(limit.max(1))),
            TimeLimit::Absent => End::UNKNOWN,
            TimeLimit::Endless => End::NEVER,
        }
    }

    /// The rank under `shortest-first`. A workload without GPUs counts as the least that can be asked for.
    pub(crate) fn expected_gpu_time(&self) -> u64 {
        u64::from(self.milli_gpus.max(1)) * u64::from(self.expected_seconds)
    }

    /// The GPU-seconds that an eviction would lose of a workload that has held quota since `since`.
    pub(crate) fn loss(&self, since: Second, now: Second) -> i64 {
        let ran = now.0.saturating_sub(since.after(self.seconds_to_admission).0).max(0);
        let lost = self.checkpoint_seconds.map_or(ran, |every| ran % i64::from(every.get()));
        lost.saturating_mul(self.milli_gpus.into()) / 1000
    }
}
