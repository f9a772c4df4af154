//! The time before a simulation that no ledger covers, as far as the Workloads of a snapshot show it.

use std::collections::BTreeMap;
use std::ops::Range;

use quotum_api::Object;
use quotum_api::meta::created;
use quotum_control::Control;
use quotum_ledger::{Gpus, Holding, JobId, Meter, Millis, Periods, Records, RunId};
use quotum_reconcile::Key;

use super::Instant;
use super::accounts::{Submitter, account};
use super::past::{HeldGpus, MissingRecord, Past, is_evicted};
use crate::api_server::Store;
use crate::clock::Clock;

#[derive(Clone, Default)]
pub(super) struct Earlier {
    /// The Workloads of the first instant, as they were first seen. Their times count from the Unix epoch.
    workloads: BTreeMap<Key, Workload>,
    /// The time before the input's own ledger began, if it has one.
    pub records: Records,
    pub missing: Vec<(MissingRecord, String)>,
}

#[derive(Clone)]
struct Workload {
    past: Past,
    created: Millis,
    /// Whether its last run was evicted. Absent if that run goes on.
    ending: Option<bool>,
}

impl Earlier {
    pub fn observe(&mut self, key: &Key, store: &Store, control: &mut Control, clock: Clock) {
        if self.workloads.contains_key(key) {
            return;
        }
        let Some(Ok(Object::Workload(workload))) = store.decode(key) else { return };
        let mut past = Past::read(&key.name, &workload, control, clock);
        for (_, time) in past.evicted_runs.iter_mut().chain(&mut past.last_run) {
            *time = Millis::of(clock.start) + time.start..Millis::of(clock.start) + time.end;
        }
        let has_ended = control.reservation(&key.name).is_none();
        let ending = has_ended.then(|| past.last_run.is_none() || is_evicted(&workload));
        let created = Millis::of(created(&workload.metadata));
        self.workloads.insert(key.clone(), Workload { past, created, ending });
    }

    /// The earliest start of a run.
    pub fn start(&self) -> Option<Millis> {
        let runs = self
            .workloads
            .values()
            .flat_map(|it| it.past.evicted_runs.iter().chain(&it.past.last_run));
        runs.map(|(_, time)| time.start).min()
    }

    /// Counts all the past, where there is no ledger.
    pub fn replay_all(&mut self, meter: &mut Meter, until: Millis, instant: Instant) {
        self.note_missing(Millis::MAX);
        self.replay(meter, until, true, instant);
        self.workloads.clear();
    }

    /// Counts the past up to when the ledger began, apart from that ledger.
    pub fn replay_before(
        &mut self,
        mut meter: Meter,
        until: Millis,
        periods: &Periods,
        instant: Instant,
    ) {
        self.note_missing(until);
        for (key, Workload { past, .. }) in &self.workloads {
            // The ledger counts such a job too.
            let goes_on = past.last_run.as_ref().is_some_and(|(_, time)| time.end > until);
            if goes_on && periods.reaches_past(until) {
                meter.leave_uncounted(JobId::of_workload(&key.name));
            }
        }
        self.replay(&mut meter, until, true, instant);
        let open = meter.open_page();
        meter.take_closed().into_iter().chain([open]).for_each(|it| self.records.add(it));
    }

    /// Counts the time from the ledger's end to the start of the run, and ends the runs that have ended in it.
    pub fn replay_gap(&mut self, meter: &mut Meter, until: Millis, instant: Instant) {
        let unfinished = meter.unfinished();
        meter.begin_gap(meter.now());
        self.replay(meter, until, false, instant);
        meter.end_gap();
        let ids = self.workloads.iter().map(|(key, it)| (JobId::of_workload(&key.name), it.ending));
        let endings: BTreeMap<_, _> = ids.collect();
        for job in unfinished {
            match endings.get(&job) {
                Some(None) => {}
                Some(Some(true)) => meter.evict(job, None),
                Some(Some(false)) | None => meter.finish(job),
            }
        }
        self.workloads.clear();
    }

    fn note_missing(&mut self, created_before: Millis) {
        for (key, it) in self.workloads.iter().filter(|(_, it)| it.created < created_before) {
            self.missing
                .extend(it.past.missing.iter().map(|it| (*it, key.name.namespace.to_string())));
        }
    }

    /// Plays the parts of the runs that lie between the meter's time and `until`.
    fn replay(&self, meter: &mut Meter, until: Millis, with_evicted_runs: bool, instant: Instant) {
        let (mut changes, mut endings) = (Vec::new(), Vec::new());
        for (key, Workload { past, ending, .. }) in &self.workloads {
            let submitter = Submitter::of_object(key, instant);
            let run = meter.last_run(submitter.job).map(|(run, _)| run).unwrap_or_default();
            let evicted = past.evicted_runs.iter().filter(|_| with_evicted_runs);
            let runs = evicted
                .map(|it| (it, RunId::UNDATED))
                .chain(past.last_run.iter().map(|it| (it, run)));
            for ((HeldGpus { queue, by_flavor }, time), run) in runs {
                let time: Range<_> = time.start.max(meter.now())..time.end.min(until);
                for ((flavor, model), gpus) in by_flavor.iter().filter(|_| !time.is_empty()) {
                    let account = account(&submitter, [queue, flavor, model], instant);
                    for (at, gpus) in [(time.start, *gpus), (time.end, Gpus::ZERO - *gpus)] {
                        changes.push((
                            at,
                            submitter.job,
                            Holding { account: account.clone(), gpus, run },
                        ));
                    }
                }
            }
            endings.extend(ending.map(|was_evicted| (submitter.job, was_evicted)));
        }
        changes.sort_by_key(|(at, _, holding)| (*at, holding.gpus));
        for (at, job, holding) in changes {
            meter.advance(at);
            meter.change(job, holding, at);
        }
        meter.advance(until);
        endings.into_iter().for_each(|(job, was_evicted)| super::release(job, was_evicted, meter));
    }
}
