//! Keeping each quota's record in a ConfigMap of quotum's own namespace.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_api::Kind;
use quotum_api::annotations::USAGE_HISTORY;
use quotum_api::descriptor::DescriptorStatus;
use quotum_reconcile::{Change, Context, Key, Name, Step};
use serde_json::json;
use sha1::{Digest, Sha1};

use super::RightsizingReconciler;
use crate::{Quota, Record, Unread};

/// How long a quota whose deletion was not seen must be missing from a working watch before its history is deleted.
const ABSENCE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Default)]
pub(super) struct History {
    /// The quota, unless it is gone or has yet to be seen.
    quota: Option<Key>,
    /// The kind of the quota, as the ConfigMap has it.
    kind: Option<Kind>,
    /// Whether the quota was seen to be deleted.
    is_abandoned: bool,
    /// The time since which other quotas of the kind have been seen, and not this one.
    absent_since: Option<Timestamp>,
    pub record: Option<Record>,
    /// Why the stored record could not be read.
    pub unread: Option<Unread>,
    /// A count that rises whenever the record has to be saved.
    revision: u64,
    /// The revision in the ConfigMap, if there is one.
    stored_revision: Option<u64>,
    is_recording: bool,
}

pub(super) fn name_for(quota: &Key, namespace: &str) -> Name {
    let digest: String =
        Sha1::digest(quota.to_string()).iter().map(|it| format!("{it:02x}")).collect();
    Name::new(namespace, &format!("quotum-usage-{digest}"))
}

impl History {
    pub fn is_saved(&self) -> bool {
        self.stored_revision == Some(self.revision)
    }

    /// Whether the history is stored, and is of a quota that may still exist.
    pub fn is_kept(&self) -> bool {
        self.stored_revision.is_some() && !self.is_abandoned
    }

    fn is_too_new(&self) -> bool {
        matches!(self.unread, Some(Unread::Newer(_)))
    }

    pub fn attach_to(&mut self, quota: &Key) {
        (self.quota, self.is_abandoned, self.absent_since) = (Some(quota.clone()), false, None);
    }

    pub fn lose_quota(&mut self, now: Timestamp) {
        self.quota = None;
        if let Some(record) = &mut self.record {
            record.begin_gap(now);
        }
    }

    pub fn doubt_absence(&mut self) {
        self.absent_since = None;
    }

    /// The record to edit. It starts afresh unless it is of this very quota.
    pub fn edit(
        &mut self,
        uid: &str,
        quota: &Quota,
        status: &DescriptorStatus,
        now: Timestamp,
    ) -> &mut Record {
        (self.revision, self.is_recording) = (self.revision.wrapping_add(1), true);
        self.record.take_if(|it| it.quota_uid != uid);
        self.record.get_or_insert_with(|| {
            let mut record = Record::new(uid);
            // The status is all that is left of a lost record, unless it is about another quota.
            if status.actual_quota.is_empty() || status.actual_quota == quota.amounts() {
                let last_cut = status.last_rightsize_time.as_ref().map(|it| it.0);
                record = record.with_past_cuts(quota, &status.pre_rightsize_quota, last_cut);
            }
            record.damaged = self.unread.is_some().then_some(now);
            record
        })
    }

    pub fn pause(&mut self, now: Timestamp) {
        let was_recording = std::mem::take(&mut self.is_recording);
        if let Some(record) = self.record.as_mut().filter(|it| was_recording || it.has_announced())
        {
            record.pause(now);
            self.revision = self.revision.wrapping_add(1);
        }
    }

    pub fn abandon(&mut self) {
        let is_too_new = self.is_too_new();
        *self = Self {
            kind: self.kind,
            is_abandoned: true,
            unread: if is_too_new { self.unread.take() } else { None },
            revision: self.revision,
            stored_revision: self.stored_revision,
            ..Self::default()
        };
    }

    /// Reads the ConfigMap, and returns whether the quota has to be judged again on a different record.
    fn load(&mut self, data: &BTreeMap<String, String>, now: Timestamp) -> bool {
        let field = |key| data.get(key).map_or("", String::as_str);
        let revision = field("revision").parse().unwrap_or(0);
        let is_first_sight = self.stored_revision.replace(revision).is_none();
        let kind = field("quota").split(' ').next();
        self.kind = Quota::KINDS.into_iter().find(|it| Some(it.name()) == kind);
        let is_too_new = Record::format_of(data) > Some(Record::FORMAT);
        if self.record.is_some() && !is_first_sight && !is_too_new {
            return false;
        }
        let read = Record::read(data, now);
        // The record in memory is the newer one, unless it was begun for want of this one.
        if !is_too_new
            && let Some(own) = &self.record
            && !read.as_ref().is_ok_and(|it| it.is_older_than(own))
        {
            return false;
        }
        (self.unread, self.record, self.revision) =
            (read.as_ref().err().cloned(), read.ok(), revision);
        true
    }
}

impl RightsizingReconciler {
    pub(super) fn set_stored(
        &mut self,
        name: &Name,
        stored: Option<&ConfigMap>,
        context: &mut Context,
    ) {
        let history = self.histories.entry(name.clone()).or_default();
        let has_changed = match stored {
            Some(stored) => {
                history.load(stored.data.as_ref().unwrap_or(&BTreeMap::new()), context.now)
            }
            None => {
                history.stored_revision = None;
                history.unread.take_if(|it| matches!(it, Unread::Newer(_))).is_some()
            }
        };
        context.mark(Kind::ConfigMap, name);
        if let Some(quota) = &history.quota {
            context.work_queue.mark(quota.clone());
            if has_changed {
                self.to_judge.insert(quota.clone());
            }
        }
    }

    pub(super) fn history_step(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        let (name, history) = (&key.name, self.histories.get(&key.name)?);
        if history.is_too_new() || self.lost_watches.contains(&Kind::ConfigMap) {
            return None;
        }
        let Some(quota) = &history.quota else { return self.removal(key, context) };
        if history.is_saved() {
            return None;
        }
        let mut data = json!({
            "format": Record::FORMAT.to_string(),
            "quota": quota.to_string(),
            "revision": history.revision.to_string(),
            Record::KEY: history.record.as_ref()?.to_text(),
        });
        if history.stored_revision.is_some() {
            data[Record::KEY_OF_FORMAT_1] = json!(null);
            return Some(Change::Patch(json!({"data": data})).into());
        }
        let metadata = json!({"name": name.name, "namespace": name.namespace, "labels": {USAGE_HISTORY: "true"}});
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        Some(Change::Create(object).into())
    }

    /// The step for a history without a quota. It is deleted only when the quota is certainly gone.
    fn removal(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        let history = self.histories.get_mut(&key.name)?;
        if history.stored_revision.is_none() {
            self.histories.remove(&key.name);
            return None;
        }
        if let Some((quota, _)) = self.quotas.iter().find(|(_, it)| it.history == key.name) {
            self.to_judge.insert(quota.clone());
            return None;
        }
        let is_watched = history.kind.is_none_or(|it| !self.lost_watches.contains(&it));
        if is_watched && history.is_abandoned {
            return Some(Change::Delete.into());
        }
        // A 404 and an empty list look alike, so it takes another quota to show that the list works.
        let is_listed = is_watched && self.quotas.keys().any(|it| Some(it.kind) == history.kind);
        history.absent_since = is_listed.then(|| history.absent_since.unwrap_or(context.now));
        let end = history.absent_since.unwrap_or(context.now).saturating_add(ABSENCE).ok()?;
        if end <= context.now {
            return Some(Change::Delete.into());
        }
        context.work_queue.set_deadline(key, Some(end));
        None
    }
}
