//! Telling the meter when each pod starts and ends, exactly once, by the times in its status.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use quotum_reconcile::Name;

use super::attribution::{Attribution, Charge};
use super::pod::{End, PodRecord};
use crate::{Meter, Millis, RunningPod};

/// How far back a start or an end is made up for, when it is heard of late. The head lists the pods that ended in this
/// time, so that a successor makes up for the others only.
pub(super) const LATEST: Millis = Millis(120_000);
/// How long a pod waits for its Workload to be seen, before it counts as in no queue.
const WORKLOAD_WAIT: Millis = Millis(90_000);
const RETRY: Millis = Millis(1000);

#[derive(Clone, Default)]
pub(super) struct Pods {
    /// The pods by the digest of their UID. A deleted one stays until its end has been counted.
    all: BTreeMap<u64, Entry>,
    ids: HashMap<Name, u64>,
    /// When to look at a pod again, and whether it is yet to start. Ends come first, so that a successor of a job does
    /// not seem to borrow.
    due: BTreeSet<(Millis, bool, u64)>,
    /// The ledger was there before this count, so it has the jobs of the pods that were running when that began.
    has_earlier_jobs: bool,
}

#[derive(Clone)]
struct Entry {
    record: PodRecord,
    start: Millis,
    end: Option<Millis>,
    is_deleted: bool,
    state: State,
}

#[derive(Clone)]
enum State {
    /// The pod has yet to be counted, from this time on.
    New(Millis),
    Counted(Box<Charge>),
    /// The pod was counted until it was overdue, which was at this time. It may yet be heard to have stopped earlier.
    Overdue(Box<Charge>, Millis),
    Ended,
}

impl Entry {
    fn end(&self) -> Option<Millis> {
        self.end.into_iter().chain(self.record.overdue).min().map(|it| it.max(self.start))
    }

    /// The state of the pod once it has been counted until `stopped`.
    fn after(&self, charge: Box<Charge>, stopped: Millis) -> State {
        if self.end.is_some() { State::Ended } else { State::Overdue(charge, stopped) }
    }
}

impl Pods {
    /// Takes in a version of a pod. `heard` is the present time if the watch is up to date.
    pub fn set(&mut self, name: &Name, mut record: PodRecord, heard: Option<Millis>, now: Millis) {
        let id = record.origin.uid;
        self.ids.insert(name.clone(), id);
        let old = self.all.remove(&id);
        let unknown_start = old.as_ref().map(|it| it.start).or(heard).unwrap_or(record.created);
        let start = record.started.unwrap_or(unknown_start).min(now);
        let end = old.as_ref().and_then(|it| it.end).or(match record.end {
            End::NotYet => None,
            End::At(at) => Some(at.min(now)),
            End::NotBefore(at) => Some(heard.unwrap_or(at.min(now))),
        });
        if let Some(old) = &old {
            // Only the webhook keeps a tenant from editing these, and only on pods that admission has started.
            record.named_workload = old.record.named_workload.clone().or(record.named_workload);
            // A deletion that is repeated late moves the deadline on, though the pod was overdue already.
            record.overdue = record.overdue.into_iter().chain(old.record.overdue).min();
        }
        let state = old.map_or(State::New(start), |it| it.state);
        self.all.insert(id, Entry { record, start, end, is_deleted: false, state });
        self.schedule(id);
    }

    pub fn get(&self, name: &Name) -> Option<&PodRecord> {
        Some(&self.all.get(self.ids.get(name)?)?.record)
    }

    /// Notes that a pod is gone, and ends it at `at` unless it has ended. Returns whether it had not.
    pub fn forget(&mut self, name: &Name, at: Millis) -> bool {
        let Some(id) = self.ids.remove(name) else { return false };
        let Some(entry) = self.all.get_mut(&id) else { return false };
        let was_running = entry.end.is_none();
        (entry.is_deleted, entry.end) = (true, entry.end.or(Some(at)));
        self.schedule(id);
        was_running
    }

    pub fn drop_deleted(&mut self) {
        for (.., id) in std::mem::take(&mut self.due) {
            if self.all.get(&id).is_some_and(|it| it.is_deleted) {
                self.all.remove(&id);
            }
        }
    }

    fn schedule(&mut self, id: u64) {
        let Some(entry) = self.all.get(&id) else { return };
        match entry.state {
            State::New(from) => _ = self.due.insert((from, true, id)),
            State::Counted(_) => self.due.extend(entry.end().map(|at| (at, false, id))),
            State::Overdue(_, until) if entry.end() < Some(until) => {
                self.due.extend(entry.end().map(|at| (at, false, id)));
            }
            State::Overdue(..) | State::Ended if entry.is_deleted => _ = self.all.remove(&id),
            State::Overdue(..) | State::Ended => {}
        }
    }

    /// Prepares to go on from the meter's time. The `running` pods were being counted then, and the `recent` ones have
    /// been counted to their ends.
    pub fn resume(
        &mut self,
        running: Vec<RunningPod>,
        recent: &[u64],
        is_new: bool,
        meter: &mut Meter,
        by: &mut Attribution,
    ) {
        self.has_earlier_jobs = !is_new;
        let (until, recent) = (meter.now(), BTreeSet::from_iter(recent));
        let mut running: BTreeMap<_, _> = running.into_iter().map(|it| (it.id, it)).collect();
        for (id, entry) in &mut self.all {
            entry.state = match (running.remove(id), entry.end()) {
                (Some(stored), _) => entry.resume(stored, meter, by),
                (_, Some(end)) if end <= until - LATEST || recent.contains(id) => State::Ended,
                _ if entry.start <= until - LATEST => State::New(until),
                _ if entry.record.started.is_none() => State::New(entry.start.max(until)),
                _ => State::New(entry.start),
            };
        }
        self.due.clear();
        self.all.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.schedule(id));
    }

    /// The pods that are being counted, and those whose end may yet be corrected.
    pub fn running(&self, meter: &Meter) -> Vec<RunningPod> {
        let stored = self.all.iter().filter_map(|(id, it)| {
            let (charge, overdue) = match &it.state {
                State::Counted(charge) => (charge, None),
                State::Overdue(charge, at) if *at > meter.now() - LATEST => (charge, Some(*at)),
                _ => return None,
            };
            let holding = meter.with_cohorts(charge.holding.clone());
            Some(RunningPod { id: *id, job: charge.job, holding, overdue })
        });
        stored.collect()
    }

    /// The pods that have ended, and that a successor could take for uncounted.
    pub fn recent(&self, until: Millis) -> Vec<u64> {
        let ended = self.all.iter().filter(|(_, it)| {
            !it.is_deleted && matches!(it.state, State::Overdue(..) | State::Ended)
        });
        let recent = ended.filter(|(_, it)| {
            // A time in a status can be later than when it was heard of, by a Node's clock.
            let stated = if let End::At(at) = it.record.end { Some(at) } else { None };
            it.end().max(stated) > Some(until - LATEST)
        });
        recent.map(|(id, _)| *id).collect()
    }

    pub fn uncounted_since(&self) -> Option<Millis> {
        let from = |it: &Entry| if let State::New(from) = it.state { Some(from) } else { None };
        self.all.values().filter_map(from).min()
    }

    /// Counts every start and end up to `now`, in their order. Returns whether there was any.
    pub fn count_until(&mut self, now: Millis, meter: &mut Meter, by: &mut Attribution) -> bool {
        let (mut has_counted, earliest) = (false, meter.now() - LATEST);
        while let Some((at, is_start, id)) = self.due.first().copied().filter(|it| it.0 <= now) {
            self.due.pop_first();
            let Some(entry) = self.all.get_mut(&id) else { continue };
            meter.advance(at);
            match &entry.state {
                State::New(_) if !is_start => continue,
                State::New(from)
                    if now - entry.start < WORKLOAD_WAIT
                        && *from <= entry.start
                        && by.awaits_workload(&entry.record, entry.start) =>
                {
                    self.due.insert((now + RETRY, true, id));
                    continue;
                }
                State::New(from) => {
                    let charge = by.charge(&entry.record, entry.start, None, meter);
                    if self.has_earlier_jobs && entry.start < *from {
                        meter.assume_counted(charge.job, charge.holding.account.clone());
                    }
                    begin(&charge, earliest.max(*from), meter, by);
                    entry.state = State::Counted(Box::new(charge));
                }
                State::Counted(charge) if entry.end().is_some_and(|end| end <= at) => {
                    let stopped = earliest.max(entry.end().unwrap_or(at));
                    end(charge, stopped, meter);
                    entry.state = entry.after(charge.clone(), stopped);
                }
                State::Overdue(charge, until) => {
                    let stopped = entry.end().unwrap_or(at).min(*until);
                    meter.take_back(
                        charge.job,
                        charge.holding.clone(),
                        earliest.max(stopped)..*until,
                    );
                    entry.state = entry.after(charge.clone(), stopped);
                }
                _ => continue,
            }
            has_counted = true;
            self.schedule(id);
        }
        meter.advance(now);
        has_counted
    }

    /// Charges the running pods afresh, since what their charges depend on may have changed.
    pub fn review(&mut self, meter: &mut Meter, by: &mut Attribution) {
        for entry in self.all.values_mut() {
            entry.review(meter, by);
        }
    }

    pub fn review_one(&mut self, name: &Name, meter: &mut Meter, by: &mut Attribution) {
        if let Some(entry) = self.ids.get(name).and_then(|it| self.all.get_mut(it)) {
            entry.review(meter, by);
        }
    }
}

impl Entry {
    fn resume(&self, stored: RunningPod, meter: &mut Meter, by: &mut Attribution) -> State {
        let (overdue, until) = (stored.overdue, meter.now());
        let charge = Box::new(by.resumed(&self.record, stored));
        if let Some(at) = overdue {
            return State::Overdue(charge, at);
        }
        meter.change(charge.job, charge.holding.clone(), until);
        let Some(stopped) = self.end().filter(|it| *it <= until) else {
            return State::Counted(charge);
        };
        // The time since then was counted under this charge, whatever has changed.
        end(&charge, stopped.max(until - LATEST), meter);
        self.after(charge, stopped)
    }

    fn review(&mut self, meter: &mut Meter, by: &mut Attribution) {
        let State::Counted(old) = &mut self.state else { return };
        let new = by.charge(&self.record, self.start, Some(old), meter);
        if new != **old {
            end(old, meter.now(), meter);
            begin(&new, meter.now(), meter, by);
            **old = new;
        }
    }
}

fn begin(
    Charge { job, holding, .. }: &Charge,
    since: Millis,
    meter: &mut Meter,
    by: &mut Attribution,
) {
    meter.change(*job, holding.clone(), since);
    by.workloads.tell_at_start(*job, meter);
}

fn end(Charge { job, holding, .. }: &Charge, since: Millis, meter: &mut Meter) {
    meter.change(*job, holding.clone().negated(), since);
}
