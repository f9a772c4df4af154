//! A namespace that is or was managed, and its two labels.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use quotum_api::meta::annotation;
use quotum_api::platform::is_managed;
use quotum_api::platform::names::{MANAGED_LABELS, TEAM_LABEL};
use serde_json::{Value, json};

/// The annotation that names the label which the bootstrap added. That label is removed when the person's own is.
const ADDED_LABEL: &str = "quotum.dev/added-label";

#[derive(Clone, PartialEq)]
pub(super) struct NamespaceRecord {
    pub labels: BTreeMap<String, String>,
    pub is_managed: bool,
    pub is_terminating: bool,
    added: Option<&'static str>,
}

impl NamespaceRecord {
    pub fn of(Namespace { metadata, status, .. }: &Namespace) -> Option<Self> {
        let mut labels = metadata.labels.clone().unwrap_or_default();
        labels.retain(|key, _| key == TEAM_LABEL || MANAGED_LABELS.contains(&&**key));
        let added =
            MANAGED_LABELS.into_iter().find(|it| annotation(metadata, ADDED_LABEL) == Some(it));
        let mut own = labels.clone();
        own.retain(|key, value| Some(&**key) != added || value != "true");
        let is_managed = is_managed(&own);
        let is_terminating = metadata.deletion_timestamp.is_some()
            || status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Terminating"));
        (is_managed || added.is_some()).then_some(Self {
            labels,
            is_managed,
            is_terminating,
            added,
        })
    }

    pub fn patch(&self) -> Option<Value> {
        let (label, value, added) = if self.is_managed {
            let missing = MANAGED_LABELS.into_iter().find(|it| !self.labels.contains_key(*it))?;
            (missing, Some("true"), Some(missing))
        } else {
            let value = self.labels.get(self.added?).map(String::as_str);
            (self.added?, value.filter(|it| *it != "true"), None)
        };
        let metadata = json!({"labels": {label: value}, "annotations": {ADDED_LABEL: added}});
        (!self.is_terminating).then(|| json!({"metadata": metadata}))
    }
}
