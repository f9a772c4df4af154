//! All that is remembered of one quota.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use quotum_api::Quantity;
use quotum_api::descriptor::Amounts;
use serde::{Deserialize, Serialize};

use crate::{Quota, Series, after};

/// Every job is pending for a moment on its way in.
const LASTING_WAIT: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub quota_uid: String,
    /// When its use was first known.
    pub(crate) began: Option<Timestamp>,
    /// As it was last seen.
    pub(crate) quota: Amounts,
    highest: Amounts,
    pub before_cuts: Amounts,
    pub last_cut: Option<Timestamp>,
    pub(crate) announced: Option<Announcement>,
    /// When a person last cancelled or undid a cut.
    pub(crate) overruled: Option<Timestamp>,
    pub(crate) last_waited: Option<Timestamp>,
    /// When an earlier record was found to be unreadable.
    pub damaged: Option<Timestamp>,
    #[serde(skip)]
    waiting_since: Option<Timestamp>,
    #[serde(rename = "use", with = "crate::stored")]
    pub(crate) series: BTreeMap<String, Series>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Announcement {
    pub at: Timestamp,
    pub due: Timestamp,
    pub amounts: Amounts,
}

pub(crate) fn millis(length: SignedDuration) -> i64 {
    length.as_millis().try_into().unwrap_or(i64::MAX / 2)
}

impl Record {
    pub fn new(quota_uid: &str) -> Self {
        Self { quota_uid: quota_uid.into(), ..Self::default() }
    }

    /// To be called at every change of the quota. Returns whether it has to be judged and saved now.
    pub fn observe(&mut self, quota: &Quota, window: SignedDuration, now: Timestamp) -> bool {
        let mut is_urgent = self.note_amounts(quota, now);
        self.series.retain(|key, _| quota.lines.contains_key(key));
        for (key, line) in &quota.lines {
            if line.used.is_some() && !self.series.contains_key(key) {
                self.began.get_or_insert(now);
                self.series.insert(key.clone(), Series::default());
            }
            if let Some(series) = self.series.get_mut(key) {
                let used = line.used.map(Quantity::ceil_milli);
                is_urgent |= series.record(now.as_millisecond(), used, millis(window));
            }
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

    /// Nobody watches from now on, and no cut is due.
    pub fn pause(&mut self, now: Timestamp) {
        for series in self.series.values_mut() {
            series.record(now.as_millisecond(), None, i64::MAX / 2);
        }
        (self.waiting_since, self.announced) = (None, None);
    }

    pub fn has_announced(&self) -> bool {
        self.announced.is_some()
    }

    /// A queue's key names its flavor only while the group has several.
    fn follow_renames(&mut self, old: &Amounts, new: &Amounts) {
        fn rename<T>(map: &mut BTreeMap<String, T>, from: &str, to: &str) {
            let moved = map.remove(from);
            map.extend(moved.map(|it| (to.into(), it)));
        }
        let is_stem = |stem: &str, of: &str| of.split_once('@').is_some_and(|it| it.0 == stem);
        for (from, amount) in old.iter().filter(|(key, _)| !new.contains_key(*key)) {
            let heirs = new.iter().filter(|(to, _)| is_stem(from, to) || is_stem(to, from));
            for (to, _) in heirs.filter(|(_, it)| *it == amount).take(1) {
                rename(&mut self.highest, from, to);
                rename(&mut self.before_cuts, from, to);
                rename(&mut self.series, from, to);
            }
        }
    }

    /// Returns whether they have changed.
    fn note_amounts(&mut self, quota: &Quota, now: Timestamp) -> bool {
        let present = quota.lines.iter().map(|(key, line)| (key, &line.amount));
        if present.eq(&self.quota) {
            return false;
        }
        let new = quota.amounts();
        let old = std::mem::replace(&mut self.quota, new.clone());
        self.follow_renames(&old, &new);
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
                (self.before_cuts, self.last_cut) = (self.highest.clone(), Some(now));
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
