//! Kinds that keep a number of pods as a Deployment does, and that are never queued themselves.

use std::sync::LazyLock;

use super::{JobKind, built_in};
use crate::Kind;

static KINDS: LazyLock<Vec<JobKind>> = LazyLock::new(|| {
    let deployment = built_in().iter().find(|it| it.kind == "Deployment");
    let kinds = [("apps/v1", "ReplicaSet"), ("v1", "ReplicationController")].into_iter();
    let describe = |(api_version, kind): (&str, &str)| {
        Some(JobKind {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: format!("{}s", kind.to_lowercase()),
            // No configuration lists this name, so the kind is always turned off.
            framework: format!("{api_version}/{kind}"),
            ..deployment?.clone()
        })
    };
    kinds.filter_map(describe).collect()
});

/// A description of a ReplicaSet or a ReplicationController, with which the simulator can make its pods.
pub fn replica_set_kind(api_version: &str, name: &str) -> Option<Kind> {
    KINDS.iter().find(|it| it.api_version == api_version && it.kind == name).map(Kind::Custom)
}
