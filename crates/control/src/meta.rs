//! The part of an object's metadata that writes depend on.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::kueue::names::RESOURCE_IN_USE_FINALIZER;
use serde_json::json;

use crate::write::Step;
use crate::{Change, Key, Notice};

#[derive(Clone, Debug)]
pub(crate) struct Meta {
    pub uid: Box<str>,
    pub version: Box<str>,
    pub generation: Option<i64>,
    pub is_deleting: bool,
    finalizers: Box<[String]>,
}

impl Meta {
    pub fn of(meta: &ObjectMeta) -> Self {
        Self {
            uid: meta.uid.as_deref().unwrap_or("").into(),
            version: meta.resource_version.as_deref().unwrap_or("").into(),
            generation: meta.generation,
            is_deleting: meta.deletion_timestamp.is_some(),
            finalizers: meta.finalizers.as_deref().unwrap_or(&[]).into(),
        }
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|it| it == RESOURCE_IN_USE_FINALIZER)
    }

    /// Adds or removes Kueue's finalizer, unless it is already so.
    pub fn set_finalizer(&self, wanted: bool) -> Option<Step> {
        if wanted == self.has_finalizer() || (wanted && self.is_deleting) {
            return None;
        }
        let others = self.finalizers.iter().map(String::as_str);
        let others = others.filter(|it| *it != RESOURCE_IN_USE_FINALIZER);
        let all: Vec<_> = others.chain(wanted.then_some(RESOURCE_IN_USE_FINALIZER)).collect();
        Some(Change::Patch(json!({"metadata": {"finalizers": all}})).into())
    }

    pub fn notice(&self, about: Key, reason: &str, message: impl Into<String>) -> Notice {
        let (uid, reason, message) = (self.uid.to_string(), reason.into(), message.into());
        Notice { about, uid, reason, message, is_warning: false }
    }

    pub fn warning(&self, about: Key, reason: &str, message: impl Into<String>) -> Notice {
        Notice { is_warning: true, ..self.notice(about, reason, message) }
    }
}

pub(crate) fn created(meta: &ObjectMeta) -> Timestamp {
    meta.creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |it| it.0)
}

pub(crate) fn label<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}
