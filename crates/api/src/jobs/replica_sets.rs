//! Kinds that own pods or jobs, and that are never queued themselves.

use std::sync::LazyLock;

use super::{JobKind, built_in};
use crate::Kind;

const CRON_JOB: (&str, &str) = ("batch/v1", "CronJob");

static KINDS: LazyLock<Vec<JobKind>> = LazyLock::new(|| {
    let deployment = built_in().iter().find(|it| it.kind == "Deployment");
    let kinds = [("apps/v1", "ReplicaSet"), ("v1", "ReplicationController"), CRON_JOB].into_iter();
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
    if (api_version, name) == CRON_JOB { None } else { find((api_version, name)) }
}

/// The kind of a CronJob, of which only the metadata can be read.
pub fn cron_job_kind() -> Option<Kind> {
    find(CRON_JOB)
}

fn find((api_version, name): (&str, &str)) -> Option<Kind> {
    KINDS.iter().find(|it| it.api_version == api_version && it.kind == name).map(Kind::Custom)
}
