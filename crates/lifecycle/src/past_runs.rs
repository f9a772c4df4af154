//! How long finished jobs ran, from which `shortest-first` expects how long similar ones will.

use foldhash::HashMap;
use quotum_engine::{Second, TimeLimit};

use crate::LocalQueueId;

/// How many runs of similar jobs count.
const RUNS: usize = 3;

/// How many kinds of job are remembered at the least. Twice as many are at the most.
const KINDS: usize = 20_000;

/// What is expected of a job that has neither a limit nor a history. It is long, so that it pays to give a limit.
const UNKNOWN_SECONDS: u32 = 30 * 24 * 3600;

/// What similar jobs have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Similar {
    pub local_queue: Option<LocalQueueId>,
    pub user: Option<u32>,
    pub milli_gpus: u32,
    pub limit: Option<u32>,
}

/// The latest runs, each with its end, oldest first. Their order of arrival makes no difference.
type Runs = [Option<(Second, u32)>; RUNS];

#[derive(Clone, Default)]
pub(crate) struct PastRuns {
    recent: HashMap<Similar, Runs>,
    /// What `recent` held when it was last full.
    older: HashMap<Similar, Runs>,
}

impl PastRuns {
    pub fn add(&mut self, similar: Similar, end: Second, seconds: u32) {
        if self.recent.len() >= KINDS {
            self.older = std::mem::take(&mut self.recent);
        }
        let runs = self
            .recent
            .entry(similar)
            .or_insert_with(|| self.older.remove(&similar).unwrap_or_default());
        runs[0] = runs[0].max(Some((end, seconds)));
        runs.sort_unstable();
    }

    /// The mean of the latest runs of similar jobs, and never 0. With a limit it is the geometric mean of the two, since on
    /// the logs that have real limits, history alone gives longer waits than the limit alone.
    pub fn expected_seconds(&self, similar: Similar, limit: TimeLimit) -> u32 {
        let runs = self.recent.get(&similar).or_else(|| self.older.get(&similar));
        let runs = runs.into_iter().flatten().flatten().map(|(_, seconds)| u64::from(*seconds));
        let mean = runs.clone().sum::<u64>().checked_div(runs.count() as u64).map(|it| it as u32);

        match limit {
            TimeLimit::Seconds(limit) => mean.map_or(limit, |it| {
                (u64::from(it.clamp(1, limit.max(1))) * u64::from(limit)).isqrt() as u32
            }),
            TimeLimit::Absent => mean.unwrap_or(UNKNOWN_SECONDS),
            TimeLimit::Endless => UNKNOWN_SECONDS,
        }
        .max(1)
    }
}
