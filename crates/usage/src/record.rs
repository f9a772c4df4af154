//! All that is remembered of one quota.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use quotum_api::Quantity;
use quotum_api::descriptor::Amounts;
use serde::{Deserialize, Serialize};

use crate::tree_loans::Peak;
use crate::{Quota, Series, after};

/// How long jobs must have waited for that to count, since every job is pending for a moment on its way in.
const LASTING_WAIT: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub quota_uid: String,
    /// When the quota's use was first known.
    pub(crate) began: Option<Timestamp>,
    /// The quota's amounts as they were last seen. Every map here goes by the names of lines, which have their flavor.
    pub(crate) quota: Amounts,
    pub(crate) highest: Amounts,
    pub(crate) before_cuts: Amounts,
    pub last_cut: Option<Timestamp>,
    pub(crate) announced: Option<Announcement>,
    /// When a person last cancelled or undid a cut.
    pub(crate) overruled: Option<Timestamp>,
    pub(crate) last_waited: Option<Timestamp>,
    /// When an earlier record was found to be unreadable.
    pub damaged: Option<Timestamp>,
    #[serde(skip)]
    waiting_since: Option<Timestamp>,
    /// The last observation, unless a gap has begun since.
    #[serde(skip)]
    observed_at: Option<Timestamp>,
    /// The use of each line over time, including what a queue lends.
    #[serde(rename = "use", with = "crate::stored")]
    pub(crate) series: BTreeMap<String, Series>,
    /// The use of a queue's whole cohort tree.
    #[serde(default, with = "crate::stored")]
    pub(crate) cohort_use: BTreeMap<String, Series>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Announcement {
    pub at: Timestamp,
    pub due: Timestamp,
    pub amounts: Amounts,
    /// How much of the time since `at` a controller has watched.
    #[serde(default)]
    pub observed_millis: i64,
}

pub(crate) fn millis(length: SignedDuration) -> i64 {
    length.as_millis().try_into().unwrap_or(i64::MAX / 2)
}

impl Record {
    pub fn new(quota_uid: &str) -> Self {
        Self { quota_uid: quota_uid.into(), ..Self::default() }
    }

    /// A record that takes the place of a lost one, with the cuts that a status remembers.
    pub fn with_past_cuts(self, quota: &Quota, before: &Amounts, at: Option<Timestamp>) -> Self {
        Self { before_cuts: quota.named(before), last_cut: at, ..self }
    }

    /// The highest amounts before any cut. Those that were cut are kept even when the quota no longer has the line.
    pub fn before_cuts(&self, quota: &Quota) -> Amounts {
        quota.keyed(&self.before_cuts)
    }

    /// Whether it is about the same quota as `other`, and goes further back.
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.quota_uid == other.quota_uid
            && self.began.is_some_and(|ours| other.began.is_none_or(|theirs| ours < theirs))
    }

    /// Records the quota's amounts and use, and has to be called at every change of them. Returns whether the quota has
    /// to be judged and saved now.
    pub fn observe(&mut self, quota: &Quota, window: SignedDuration, now: Timestamp) -> bool {
        let mut is_urgent = self.note_amounts(quota, now);
        if quota.is_unwatched {
            self.begin_gap(now);
            return is_urgent;
        }
        self.count_grace_until(now);
        self.observed_at = Some(now);
        self.series.retain(|name, _| quota.lines.contains_key(name));
        self.cohort_use.retain(|name, _| quota.loan(name).is_some());
        let add = |all: &mut BTreeMap<String, Series>, name: &String, used: Option<i64>| {
            if used.is_some() && !all.contains_key(name) {
                all.insert(name.clone(), Series::default());
            }
            all.get_mut(name)
                .is_some_and(|it| it.record(now.as_millisecond(), used, millis(window)))
        };
        for (name, line) in &quota.lines {
            let (used, loan) = (line.used.map(Quantity::ceil_milli), quota.loan(name));
            if used.is_some() {
                self.began.get_or_insert(now);
            }
            let lent = loan.map_or(0, |it| it.lent);
            is_urgent |= add(&mut self.series, name, used.map(|it| it.saturating_add(lent)));
            // The tree's peak only limits a cut, and would otherwise have every member saved at once.
            is_urgent |= add(&mut self.cohort_use, name, used.and(loan).map(|it| it.tree_use))
                && self.announced.is_some();
        }
        if self
            .waiting_since
            .is_some_and(|since| after(since, LASTING_WAIT.min(window / 20)) <= now)
        {
            is_urgent |=
                self.last_waited.replace(now).is_none_or(|last| after(last, window) <= now);
        }
        self.waiting_since = self.waiting_since.or(Some(now)).filter(|_| quota.has_waiting_jobs);
        is_urgent
    }

    /// Records the peaks that the use of a line's cohort tree has had since it was last observed. Returns whether
    /// it has to be judged again.
    pub(crate) fn add_tree_peaks(
        &mut self,
        line: &str,
        peaks: &[Peak],
        window: SignedDuration,
    ) -> bool {
        let Some(series) = self.cohort_use.get_mut(line).filter(|it| it.is_open) else {
            return false;
        };
        let record = |it: &&Peak| series.record(it.since, Some(it.amount), millis(window));
        peaks.iter().filter(record).count() > 0 && self.announced.is_some()
    }

    /// Records that nothing is known of the time after `since`, until the next observation.
    pub fn begin_gap(&mut self, since: Timestamp) {
        for series in self.series.values_mut().chain(self.cohort_use.values_mut()) {
            series.close_at(since.as_millisecond());
        }
        self.count_grace_until(since);
        self.waiting_since = None;
        // It was announced on figures that were already out of date.
        self.announced.take_if(|it| it.at > since);
    }

    /// Records that nobody watches from now on, and cancels any announced cut.
    pub fn pause(&mut self, now: Timestamp) {
        self.begin_gap(now);
        self.announced = None;
    }

    pub fn has_announced(&self) -> bool {
        self.announced.is_some()
    }

    /// Moves back to `now` every time that a clock which was ahead has recorded.
    pub(crate) fn rewind_to(&mut self, now: Timestamp) {
        if let Some(early) = self.announced.as_mut().filter(|it| it.at > now) {
            (early.at, early.due) = (now, after(now, early.at.duration_until(early.due)));
        }
        self.begin_gap(now);
        let Self { began, last_cut, overruled, last_waited, damaged, .. } = self;
        for time in [began, last_cut, overruled, last_waited, damaged].into_iter().flatten() {
            *time = now.min(*time);
        }
    }

    /// Counts the time up to `time` as observed grace period. It may lie before the last observation, which takes back
    /// what was counted since.
    fn count_grace_until(&mut self, time: Timestamp) {
        if let (Some(last), Some(announced)) = (self.observed_at.take(), &mut self.announced) {
            let more = time.as_millisecond() - last.as_millisecond();
            announced.observed_millis = announced.observed_millis.saturating_add(more).max(0);
        }
    }

    /// Records the quota's amounts, and returns whether they have changed.
    fn note_amounts(&mut self, quota: &Quota, now: Timestamp) -> bool {
        let is_same = |record: &Self| {
            quota.lines.iter().map(|(name, line)| (name, &line.amount)).eq(&record.quota)
        };
        if is_same(self) {
            return false;
        }
        self.name_flavors(|key| quota.name_of(key).into());
        if is_same(self) {
            return true;
        }
        let new = quota.named_amounts();
        let old = std::mem::replace(&mut self.quota, new.clone());
        // Of a line that goes, only a cut is worth remembering.
        self.before_cuts.retain(|name, was| {
            new.contains_key(name) || old.get(name).is_none_or(|last| last < was)
        });
        let is_raised = new.iter().any(|(key, it)| old.get(key).is_some_and(|was| it > was));
        // Told by its effect, since whoever sent the cut may not have lived to see it.
        let is_cut = |announced: &Announcement| {
            announced.due <= now
                && !is_raised
                && new.keys().eq(old.keys())
                && new.values().zip(announced.amounts.values()).all(|(it, least)| it >= least)
        };
        match self.announced.take() {
            Some(it) if is_cut(&it) => {
                self.before_cuts.extend(self.highest.clone());
                self.last_cut = Some(now);
            }
            Some(_) => self.overruled = Some(now),
            None if is_raised && self.last_cut.is_some() => self.overruled = Some(now),
            None => {}
        }
        let highest = new.into_iter().map(|(key, amount)| {
            let earlier = [&self.highest, &self.before_cuts].map(|it| it.get(&key).copied());
            (key, earlier.into_iter().flatten().fold(amount, Quantity::max))
        });
        self.highest = highest.collect();
        true
    }
}
