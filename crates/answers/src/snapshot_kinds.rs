//! Which kinds a snapshot lists, and in what order.
//!
//! People attach snapshots to bug reports. So a kind that a reconciler watches gets into one only
//! if it is also on the allow-list here.

use quotum_api::Kind;
use quotum_reconcile::{Objects, Watch};

/// The kinds that make up queues, and the Workloads in them. A snapshot begins with these.
pub const QUEUE_KINDS: [Kind; 10] = [
    Kind::Topology,
    Kind::ResourceFlavor,
    Kind::AdmissionCheck,
    Kind::WorkloadPriorityClass,
    Kind::PriorityClass,
    Kind::Cohort,
    Kind::ClusterQueue,
    Kind::LocalQueue,
    Kind::QuotaGrant,
    Kind::Workload,
];

/// The API groups that describe capacity and nothing else, of which every kind is allowed.
const ALLOWED_GROUPS: [&str; 5] = [
    quotum_api::kueue::names::GROUP,
    quotum_api::mokka::names::GROUP,
    quotum_api::descriptor::GROUP,
    quotum_api::platform::names::GROUP,
    "tensor-fusion.ai",
];

/// Kubernetes' own kinds that are allowed.
const ALLOWED_KINDS: [Kind; 8] = [
    Kind::Namespace,
    Kind::Job,
    Kind::LimitRange,
    Kind::ResourceQuota,
    Kind::RuntimeClass,
    Kind::Node,
    Kind::Pod,
    Kind::DaemonSet,
];

/// The kinds that follow [`QUEUE_KINDS`]: those that are allowed, and watched in the whole cluster.
pub fn other_snapshot_kinds(watches: &[Watch]) -> Vec<Kind> {
    let watched = watches.iter().filter(|it| it.objects == Objects::All).map(|it| it.kind);
    let watched: Vec<_> = watched.collect();
    let typed = Kind::ALL.into_iter().filter(|it| watched.contains(it));
    let described = watched.iter().copied().filter(|it| matches!(it, Kind::Custom(_)));
    typed.chain(described).filter(|it| is_allowed(*it) && !QUEUE_KINDS.contains(it)).collect()
}

fn is_allowed(kind: Kind) -> bool {
    match kind {
        // The ledger reads only who created a CronJob.
        _ if Some(kind) == quotum_api::jobs::cron_job_kind() => false,
        // A configuration can describe any kind as a job, and Secrets are in the core group.
        Kind::Custom(_) => !kind.group().is_empty(),
        _ => ALLOWED_KINDS.contains(&kind) || ALLOWED_GROUPS.contains(&kind.group()),
    }
}

#[cfg(test)]
mod tests {
    use quotum_api::config::Configuration;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_reconcilers_watches_give_these_kinds_in_this_order() {
        let configuration = Configuration::default();
        let kinds = other_snapshot_kinds(&quotum_install::watches(&configuration));
        let names: Vec<_> = kinds.iter().map(|it| it.name()).collect();
        let typed = "Namespace Job LimitRange ResourceQuota RuntimeClass Node Pod SGPURackProfile \
            SGPUInventory SGPURack SGPURuntimePolicy GPUResourceQuota WorkloadProfile \
            ResourceQuotaDescriptor Kueue DaemonSet";
        let described =
            configuration.job_kinds().into_iter().filter(|it| matches!(it, Kind::Custom(_)));
        assert_eq!(names, typed.split(' ').chain(described.map(Kind::name)).collect::<Vec<_>>());
    }

    #[test]
    fn secrets_stay_out_even_if_every_kind_is_watched() {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "plural": "secrets", "suspend": "immutable",
            "podSets": [{"at": "data", "template": "template"}], "finished": {}, "active": {},
        });
        let configuration = json!({"quotum": {"jobKinds": [secret]}});
        let configuration: Configuration = serde_json::from_value(configuration).unwrap();
        let mut watches = quotum_install::watches(&configuration);
        watches.extend(Kind::ALL.map(Watch::all));
        assert!(watches.iter().any(|it| it.kind.plural() == "secrets"));

        let listed: Vec<_> = other_snapshot_kinds(&watches).into_iter().map(Kind::plural).collect();
        assert!(listed.contains(&"pods"));
        for private in ["secrets", "configmaps", "clusterrolebindings"] {
            assert!(!listed.contains(&private), "{private}");
        }
    }
}
