//! Which role gets the permissions that each reconciler's watches call for.

use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_reconcile::{Objects, Verb, Watch};
use serde_json::Value;

use super::permissions::{self, Permissions};
use crate::watches::Declared;

/// The rules of each role. An operator turns a feature off by leaving out its role.
pub(super) struct Rules {
    pub core: Vec<Value>,
    /// The rules for jobs, which are the only ones that depend on the configuration.
    pub jobs: Vec<Value>,
    pub rightsizing: Vec<Value>,
    pub bootstrap: Vec<Value>,
    pub fleet: Vec<Value>,
    /// The rules that hold only in quotum's own namespace.
    pub own_namespace: Vec<Value>,
}

impl Rules {
    pub fn new(configuration: &Configuration) -> Self {
        let declared = Declared::by(configuration);
        let jobs = configuration.job_kinds().into_iter().flat_map(|kind| {
            permissions::rules(&permissions::of(declared.core.iter().filter(|it| it.kind == kind)))
        });
        // Pods are watched whether or not they are queued, and own a Workload only if they are.
        let owning_pods = permissions::of([&Watch::all(Kind::Pod).writes(&[Verb::Own])]);
        let owning_pods = &owning_pods - &permissions::of([&Watch::all(Kind::Pod)]);
        // Kinds of job have a role of their own.
        let is_job = |watch: &Watch| watch.kind.is_job() && watch.kind != Kind::Pod;
        let core = &cluster_wide(declared.core.iter().filter(|it| !is_job(it))) - &owning_pods;
        let beyond_core = |watches: &[Watch]| permissions::rules(&(&cluster_wide(watches) - &core));
        let all = crate::watches(configuration);
        Self {
            core: permissions::rules(&core),
            jobs: jobs.collect(),
            rightsizing: beyond_core(&declared.rightsizing),
            bootstrap: beyond_core(&declared.bootstrap),
            fleet: beyond_core(&declared.fleet),
            own_namespace: permissions::rules(&permissions::of(
                all.iter().filter(|it| is_in_own_namespace(it)),
            )),
        }
    }
}

fn cluster_wide<'a>(watches: impl IntoIterator<Item = &'a Watch>) -> Permissions {
    permissions::of(watches.into_iter().filter(|it| !is_in_own_namespace(it)))
}

fn is_in_own_namespace(watch: &Watch) -> bool {
    matches!(watch.objects, Objects::InOwnNamespace { .. })
}
