//! What an object's annotations say of its runs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::annotations::ACTIVE_DEADLINE;
use quotum_api::meta::annotation;
use quotum_api::policies::{checkpoint_seconds, is_evictable};
use quotum_lifecycle::RunSpec;

/// What a job or a Workload says by the annotations that people write.
pub(crate) fn of_job(meta: &ObjectMeta) -> RunSpec {
    let checkpoint_seconds = checkpoint_seconds(meta).and_then(|it| it.try_into().ok());
    RunSpec { checkpoint_seconds, is_evictable: is_evictable(meta), ..RunSpec::default() }
}

/// What a Workload says. Its deadline counts only if it `has_job`, since nothing else would enforce it.
pub(super) fn of_workload(meta: &ObjectMeta, has_job: bool, is_server: bool) -> RunSpec {
    let deadline = annotation(meta, ACTIVE_DEADLINE).filter(|_| has_job);
    RunSpec { deadline_seconds: deadline.and_then(|it| it.parse().ok()), is_server, ..of_job(meta) }
}
