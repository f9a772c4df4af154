//! The part of an object's metadata that writes depend on.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::kueue::names::RESOURCE_IN_USE_FINALIZER;
use serde_json::json;

use crate::Step;
use crate::{Change, Event, Importance, Key};

#[derive(Clone, Debug)]
pub struct Meta {
    pub uid: Box<str>,

    pub generation: Option<i64>,
    pub is_deleting: bool,
    finalizers: Box<[String]>,
}

impl Meta {
    pub fn of(meta: &ObjectMeta) -> Self {
        Self {
            uid: meta.uid.as_deref().unwrap_or("").into(),

            generation: meta.generation,
            is_deleting: meta.deletion_timestamp.is_some(),
            finalizers: meta.finalizers.as_deref().unwrap_or(&[]).into(),
        }
    }

    pub fn has(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|it| it == finalizer)
    }

    /// The write that adds or removes Kueue's finalizer. Absent if nothing has to change.
    pub fn set_finalizer(&self, wanted: bool) -> Option<Step> {
        self.set_named_finalizer(RESOURCE_IN_USE_FINALIZER, wanted)
    }

    pub fn set_named_finalizer(&self, finalizer: &str, wanted: bool) -> Option<Step> {
        match (wanted, self.has(finalizer)) {
            (false, true) => Some(self.without(finalizer)),
            (true, false) if !self.is_deleting => {
                Some(with_finalizers(self.finalizers.iter().map(String::as_str).chain([finalizer])))
            }
            _ => None,
        }
    }

    pub fn without(&self, finalizer: &str) -> Step {
        with_finalizers(self.finalizers.iter().map(String::as_str).filter(|it| *it != finalizer))
    }

    pub fn event(&self, about: Key, reason: &str, message: impl Into<String>) -> Event {
        let (uid, reason, message) = (self.uid.to_string(), reason.into(), message.into());
        Event { about, uid, reason, message, importance: Importance::Routine }
    }

    pub fn warning(&self, about: Key, reason: &str, message: impl Into<String>) -> Event {
        Event { importance: Importance::Warning, ..self.event(about, reason, message) }
    }
}

fn with_finalizers<'a>(all: impl Iterator<Item = &'a str>) -> Step {
    Change::Patch(json!({"metadata": {"finalizers": all.collect::<Vec<_>>()}})).into()
}
