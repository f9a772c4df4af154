//! Who held which GPUs when, and the GPU-hours that come of it. Times are in milliseconds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const HOUR: f64 = 3_600_000.0;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub queue: String,
    pub flavor: String,
    /// Empty if it is not known.
    pub namespace: String,
}

pub type Holding = (Place, f64);

/// No hour is in two of the parts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hours {
    pub jobs: BTreeSet<u64>,
    pub owned: f64,
    pub borrowed: f64,
    pub lost: f64,
}

impl Hours {
    pub fn add(&mut self, more: &Self) {
        self.jobs.extend(&more.jobs);
        self.owned += more.owned;
        self.borrowed += more.borrowed;
        self.lost += more.lost;
    }
}

struct Stretch {
    job: u64,
    place: usize,
    gpus: f64,
    time: Range<i64>,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Kept,
    Lost,
    /// Its length is known and its time is a guess, so it makes nobody else borrow.
    LostEarlier,
}

#[derive(Default)]
pub struct Log {
    places: BTreeMap<Place, usize>,
    stretches: Vec<Stretch>,
    /// The stretches of each job's present run.
    runs: BTreeMap<u64, Vec<usize>>,
    /// By queue and flavor: when the nominal quota changed, and to how many GPUs.
    quotas: BTreeMap<(String, String), Vec<(i64, f64)>>,
}

impl Log {
    /// By flavor. A flavor's first quota is taken to have held from the beginning.
    pub fn set_quotas(&mut self, queue: &str, quotas: &BTreeMap<String, f64>, now: i64) {
        for (flavor, gpus) in quotas {
            self.quotas.entry((queue.into(), flavor.clone())).or_insert(vec![(i64::MIN, *gpus)]);
        }
        let own = self.quotas.range_mut((queue.to_owned(), String::new())..);
        for ((_, flavor), changes) in own.take_while(|((it, _), _)| it == queue) {
            let gpus = quotas.get(flavor).copied().unwrap_or(0.0);
            changes.extend(changes.last().is_some_and(|it| it.1 != gpus).then_some((now, gpus)));
        }
    }

    /// From now on the job holds these, and no longer what it did.
    pub fn hold(&mut self, job: u64, holdings: Vec<Holding>, now: i64) {
        let mut run = self.close(job, now);
        for (place, gpus) in holdings {
            run.push(self.stretches.len());
            self.add(job, (place, gpus), now..i64::MAX, Fate::Kept);
        }
        self.runs.insert(job, run);
    }

    /// An eviction loses the whole run.
    pub fn release(&mut self, job: u64, was_evicted: bool, now: i64) {
        for at in self.close(job, now).into_iter().filter(|_| was_evicted) {
            self.stretches[at].fate = Fate::Lost;
        }
    }

    /// For runs that were evicted before anybody looked.
    pub fn lose_earlier(&mut self, job: u64, holdings: Vec<Holding>, time: Range<i64>) {
        holdings.into_iter().for_each(|it| self.add(job, it, time.clone(), Fate::LostEarlier));
    }

    fn add(&mut self, job: u64, (place, gpus): Holding, time: Range<i64>, fate: Fate) {
        let next = self.places.len();
        let place = *self.places.entry(place).or_insert(next);
        self.stretches.push(Stretch { job, place, gpus, time, fate });
    }

    fn close(&mut self, job: u64, now: i64) -> Vec<usize> {
        let run = self.runs.remove(&job).unwrap_or_default();
        for at in &run {
            let time = &mut self.stretches[*at].time;
            time.end = time.end.min(now);
        }
        run
    }

    /// While a queue is over its quota, each of its jobs borrows the same share of what it holds.
    pub fn hours(&self, period: Range<i64>) -> BTreeMap<&Place, Hours> {
        let mut places: Vec<_> = self.places.iter().collect();
        places.sort_unstable_by_key(|(_, index)| **index);
        let mut pools = BTreeMap::<_, Vec<_>>::new();
        for stretch in &self.stretches {
            let time = stretch.time.start.max(period.start)..stretch.time.end.min(period.end);
            let place = places[stretch.place].0;
            if !time.is_empty() && stretch.gpus > 0.0 {
                pools
                    .entry((&place.queue, &place.flavor))
                    .or_default()
                    .push((place, stretch, time));
            }
        }
        let mut all = BTreeMap::<_, Hours>::new();
        for ((queue, flavor), stretches) in pools {
            let dated = stretches.iter().filter(|(_, it, _)| it.fate != Fate::LostEarlier);
            let changes =
                dated.flat_map(|(_, it, time)| [(time.start, it.gpus), (time.end, -it.gpus)]);
            let quotas =
                self.quotas.get(&(queue.clone(), flavor.clone())).map_or(&[][..], Vec::as_slice);
            let borrowing = time_borrowed(changes, quotas);
            for (place, stretch, time) in stretches {
                let hours = all.entry(place).or_default();
                let held = stretch.gpus * (time.end - time.start) as f64 / HOUR;
                hours.jobs.insert(stretch.job);
                if stretch.fate == Fate::Kept {
                    let borrowed =
                        stretch.gpus * (borrowing[&time.end] - borrowing[&time.start]) / HOUR;
                    hours.borrowed += borrowed;
                    hours.owned += (held - borrowed).max(0.0);
                } else {
                    hours.lost += held;
                }
            }
        }
        all
    }
}

/// For each moment of change, how much of the time until then one GPU would have been borrowed.
fn time_borrowed(
    changes: impl Iterator<Item = (i64, f64)>,
    quotas: &[(i64, f64)],
) -> BTreeMap<i64, f64> {
    let mut moments: BTreeMap<_, _> = quotas.iter().map(|(at, _)| (*at, 0.0)).collect();
    changes.for_each(|(at, change)| *moments.entry(at).or_default() += change);
    let (mut previous, mut held, mut total) = (i64::MIN, 0.0, 0.0);
    for (at, value) in &mut moments {
        let in_force = &quotas[..quotas.partition_point(|(since, _)| *since <= previous)];
        // Without a known quota, nothing is called borrowed.
        let excess = held - in_force.last().map_or(f64::INFINITY, |it| it.1);
        if excess > 1e-6 {
            total += excess / held * at.saturating_sub(previous) as f64;
        }
        (previous, held) = (*at, held + std::mem::replace(value, total));
    }
    moments
}
