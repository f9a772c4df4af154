//! Who held which GPUs when, and the GPU time that comes of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::{GpuIntegral, GpuTime, Gpus, Millis};

/// What GPU time is charged to. A name is empty if it is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    pub queue: String,
    pub flavor: String,
    pub namespace: String,
}

/// An [`Account`] in one [`HoldingLog`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccountId(usize);

/// Some GPUs that a job holds, and what they are charged to.
pub type Holding = (AccountId, Gpus);

/// The GPU time of some jobs, in three parts that do not overlap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsedTime {
    pub jobs: BTreeSet<u64>,
    pub owned: GpuTime,
    pub borrowed: GpuTime,
    pub lost: GpuTime,
}

impl UsedTime {
    pub fn add(&mut self, more: &Self) {
        self.jobs.extend(&more.jobs);
        self.owned += more.owned;
        self.borrowed += more.borrowed;
        self.lost += more.lost;
    }

    pub fn total(&self) -> GpuTime {
        self.owned + self.borrowed + self.lost
    }
}

/// A period in which one job held the same GPUs.
#[derive(Clone)]
struct Interval {
    job: u64,
    account: AccountId,
    gpus: Gpus,
    time: Range<Millis>,
    outcome: Outcome,
}

/// What became of the work that was done in an interval.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Kept,
    Lost,
    /// The run was evicted before it could be observed. Its length is known and its time is a guess, so it makes nobody
    /// else count as borrowing.
    LostEarlier,
}

/// A record of every interval in which a job held GPUs, and of the quotas at the time.
#[derive(Clone, Default)]
pub struct HoldingLog {
    accounts: Vec<Account>,
    account_ids: BTreeMap<Account, AccountId>,
    intervals: Vec<Interval>,
    /// The positions of the intervals of each job's present run that an eviction would lose.
    runs: BTreeMap<u64, Vec<usize>>,
    /// The changes of nominal quota, by queue and flavor.
    quotas: BTreeMap<(String, String), Vec<(Millis, Gpus)>>,
}

impl HoldingLog {
    pub fn account(&mut self, account: Account) -> AccountId {
        *self.account_ids.entry(account).or_insert_with_key(|account| {
            self.accounts.push(account.clone());
            AccountId(self.accounts.len() - 1)
        })
    }

    /// Sets a queue's quota in each flavor. The first quota of a flavor is taken to have always applied.
    pub fn set_quotas(&mut self, queue: &str, quotas: &BTreeMap<&str, Gpus>, now: Millis) {
        for (&flavor, &gpus) in quotas {
            self.quotas.entry((queue.into(), flavor.into())).or_insert(vec![(Millis::MIN, gpus)]);
        }
        let own = self.quotas.range_mut((queue.to_owned(), String::new())..);
        for ((_, flavor), changes) in own.take_while(|((it, _), _)| it == queue) {
            let gpus = quotas.get(&**flavor).copied().unwrap_or_default();
            if changes.last().is_some_and(|(_, last)| *last != gpus) {
                changes.push((now, gpus));
            }
        }
    }

    /// Replaces what a job holds, from now on.
    pub fn hold(&mut self, job: u64, holdings: &[Holding], now: Millis) {
        let mut run = self.close(job, now);
        for &holding in holdings {
            run.push(self.intervals.len());
            self.add(job, holding, now..Millis::MAX, Outcome::Kept);
        }
        self.runs.insert(job, run);
    }

    /// Makes the part of a job's run before a checkpoint safe from an eviction.
    pub fn keep_until(&mut self, job: u64, checkpoint: Millis) {
        let (Some(run), intervals) = (self.runs.get_mut(&job), &mut self.intervals) else { return };
        run.retain(|at| intervals[*at].time.end > checkpoint);
        for &at in &*run {
            let start = intervals[at].time.start;
            if start < checkpoint {
                intervals.push(Interval { time: start..checkpoint, ..intervals[at].clone() });
                intervals[at].time.start = checkpoint;
            }
        }
    }

    /// Ends a job's run. An eviction loses all of it that has not been [kept](Self::keep_until).
    pub fn release(&mut self, job: u64, was_evicted: bool, now: Millis) {
        let run = self.close(job, now);
        if was_evicted {
            for at in run {
                self.intervals[at].outcome = Outcome::Lost;
            }
        }
    }

    /// Adds runs that were evicted before they could be observed.
    pub fn lose_earlier(&mut self, job: u64, holdings: &[Holding], time: Range<Millis>) {
        for &holding in holdings {
            self.add(job, holding, time.clone(), Outcome::LostEarlier);
        }
    }

    fn add(&mut self, job: u64, (account, gpus): Holding, time: Range<Millis>, outcome: Outcome) {
        self.intervals.push(Interval { job, account, gpus, time, outcome });
    }

    fn close(&mut self, job: u64, now: Millis) -> Vec<usize> {
        let run = self.runs.remove(&job).unwrap_or_default();
        for at in &run {
            let time = &mut self.intervals[*at].time;
            time.end = time.end.min(now);
        }
        run
    }

    /// The GPU time of each account in a period. While a queue is over its quota, each of its jobs
    /// borrows the same share of what it holds.
    pub fn used_in(&self, period: Range<Millis>) -> BTreeMap<&Account, UsedTime> {
        let mut by_quota = BTreeMap::<_, Vec<_>>::new();
        for interval in &self.intervals {
            let time = interval.time.start.max(period.start)..interval.time.end.min(period.end);
            let Account { queue, flavor, .. } = &self.accounts[interval.account.0];
            if !time.is_empty() && interval.gpus > Gpus::ZERO {
                by_quota.entry((queue, flavor)).or_default().push((interval, time));
            }
        }
        let mut all = BTreeMap::<_, UsedTime>::new();
        for ((queue, flavor), intervals) in by_quota {
            let dated = intervals.iter().filter(|(it, _)| it.outcome != Outcome::LostEarlier);
            let changes = dated
                .flat_map(|(it, time)| [(time.start, it.gpus), (time.end, Gpus::ZERO - it.gpus)]);
            let quotas =
                self.quotas.get(&(queue.clone(), flavor.clone())).map_or(&[][..], Vec::as_slice);
            let borrowed_until = borrowed_time_of_one_gpu(changes, quotas);
            for (interval, time) in intervals {
                let used = all.entry(&self.accounts[interval.account.0]).or_default();
                let held = interval.gpus.held_for(time.end - time.start);
                used.jobs.insert(interval.job);
                if interval.outcome == Outcome::Kept {
                    let of_one = borrowed_until[&time.end] - borrowed_until[&time.start];
                    let borrowed = of_one.times(interval.gpus);
                    used.borrowed += borrowed;
                    used.owned += held - borrowed;
                } else {
                    used.lost += held;
                }
            }
        }
        all
    }
}

/// How much one GPU that was always held would have borrowed, up to each moment of change.
fn borrowed_time_of_one_gpu(
    changes: impl Iterator<Item = (Millis, Gpus)>,
    quotas: &[(Millis, Gpus)],
) -> BTreeMap<Millis, GpuTime> {
    let mut moments: BTreeMap<_, _> = quotas.iter().map(|(at, _)| (*at, Gpus::ZERO)).collect();
    for (at, change) in changes {
        *moments.entry(at).or_default() += change;
    }
    let (mut held, mut borrowed) = (Gpus::ZERO, GpuIntegral::default());
    let totals = moments.into_iter().map(|(at, change)| {
        held += change;
        // Without a known quota, nothing is called borrowed.
        let share = match quotas[..quotas.partition_point(|(since, _)| *since <= at)].last() {
            Some(&(_, quota)) if held > quota => (held - quota).share_of(held),
            _ => Gpus::ZERO,
        };
        borrowed.set(share, at);
        (at, borrowed.until(at))
    });
    totals.collect()
}
