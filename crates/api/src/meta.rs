//! Reading an object's metadata, in which everything is optional.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};

/// The label that every namespace has, with its own name as the value.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub fn created(meta: &ObjectMeta) -> Timestamp {
    meta.creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |it| it.0)
}

pub fn label<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

pub fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn controller(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references.iter().flatten().find(|it| it.controller == Some(true))
}

/// Whether a selector matches the labels that `label` looks up.
pub fn selects<'a>(selector: &LabelSelector, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    selector.match_labels.iter().flatten().all(|(key, value)| label(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(|term| {
            let value = label(&term.key);
            let is_listed = term.values.iter().flatten().any(|it| value == Some(it));
            match term.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => value.is_some(),
                "DoesNotExist" => value.is_none(),
                _ => false,
            }
        })
}

/// When a terminating pod stops counting against quota, as it does in Kubernetes and in Kueue. That
/// is a second grace period after its kubelet should have killed it.
pub fn overdue_at(meta: &ObjectMeta) -> Option<Timestamp> {
    let grace = SignedDuration::from_secs(meta.deletion_grace_period_seconds.unwrap_or(0));
    let after_grace = |at: Timestamp| at.checked_add(grace).unwrap_or(Timestamp::MAX);
    // The API server's sum overflows for a grace period of 293 years, and gives a time long past.
    let earliest = meta.creation_timestamp.as_ref().map(|it| after_grace(it.0));
    Some(after_grace(meta.deletion_timestamp.as_ref()?.0.max(earliest.unwrap_or(Timestamp::MIN))))
}
