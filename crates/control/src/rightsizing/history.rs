//! Keeping each quota's record in a ConfigMap of quotum's own namespace.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_api::Kind;
use quotum_api::annotations::USAGE_HISTORY;
use quotum_api::descriptor::DescriptorStatus;
use quotum_usage::{Quota, Record};
use serde_json::json;
use sha1::{Digest, Sha1};

use super::Rightsizer;
use crate::part::Desk;
use crate::write::Step;
use crate::{Change, Key, Name};

#[derive(Default)]
pub(super) struct History {
    /// Absent if the quota is gone, or has yet to be seen.
    pub quota: Option<Key>,
    pub record: Option<Record>,
    /// Why the stored record could not be read.
    pub damage: Option<String>,
    /// It rises whenever the record has to be saved.
    revision: u64,
    /// Absent if there is no ConfigMap.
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

    /// Starts afresh unless the record is of this very quota.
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
                record.before_cuts = status.pre_rightsize_quota.clone();
                record.last_cut = status.last_rightsize_time.as_ref().map(|it| it.0);
            }
            record.damaged = self.damage.is_some().then_some(now);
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
        *self = Self {
            revision: self.revision,
            stored_revision: self.stored_revision,
            ..Self::default()
        };
    }
}

impl Rightsizer {
    pub(super) fn set_stored(&mut self, name: &Name, stored: Option<&ConfigMap>, desk: &mut Desk) {
        let field =
            |key| stored.and_then(|it| it.data.as_ref()?.get(key)).map_or("", String::as_str);
        let history = self.histories.entry(name.clone()).or_default();
        history.stored_revision = stored.map(|_| field("revision").parse().unwrap_or(0));
        // Once there is a record in memory, that is the newer one.
        if let (None, Some(revision)) = (&history.record, history.stored_revision) {
            let read = Record::from_text(field("format"), field("record"), desk.now);
            (history.damage, history.record, history.revision) =
                (read.as_ref().err().cloned(), read.ok(), revision);
        }
        desk.mark(Kind::ConfigMap, name);
        history.quota.iter().for_each(|quota| desk.agenda.mark(quota.clone()));
    }

    pub(super) fn history_step(&mut self, name: &Name) -> Option<Step> {
        let history = self.histories.get(name)?;
        let Some(quota) = &history.quota else {
            if history.stored_revision.is_none() {
                self.histories.remove(name);
                return None;
            }
            // Quotas are not even watched until there is a descriptor.
            return self.has_seen_descriptor.then(|| Change::Delete.into());
        };
        let data = json!({
            "format": Record::FORMAT,
            "quota": quota.to_string(),
            "revision": history.revision.to_string(),
            "record": history.record.as_ref().filter(|_| !history.is_saved())?.to_text(),
        });
        let metadata = json!({"name": name.name, "namespace": name.namespace, "labels": {USAGE_HISTORY: "true"}});
        Some(Step::from(match history.stored_revision {
            Some(_) => Change::Patch(json!({"data": data})),
            None => Change::Create(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
            ),
        }))
    }
}
