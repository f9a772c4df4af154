//! `--parts ledger` on a cluster that Kueue runs.

use anyhow::{Result, ensure};
use quotum_cluster::{Cluster, wait_for};
use serde_json::{Value, json};

use super::{bind, held, prepare, read};
use crate::fixture::{Fixture, NAMESPACE, PATIENCE};
use crate::install::{CONTROLLER, can};
use crate::metrics::scraper;
use crate::objects::*;
use crate::service::get;
use crate::takeover::{cluster_before_the_takeover, restore};
use crate::team::{controller_reference, pod};

const TEAM: &str = "from-kueue";
const KUEUES_LEASE: &str = "c1f6bfd2.kueue.x-k8s.io";
const KUEUES_CONFIGURATION: &str = "kueue-manager-config";

/// Kueue's CRDs and no others, its objects, its Lease, and the three pods of the admitted Job `steady`.
fn cluster_of_kueue() -> Result<Cluster> {
    let cluster = cluster_before_the_takeover()?;
    let crds = cluster.kubectl(&["get", "crds", "-oname"])?;
    let others = crds.lines().filter(|it| !it.ends_with(".kueue.x-k8s.io"));
    cluster.kubectl(&["delete"].into_iter().chain(others).collect::<Vec<_>>())?;
    restore(&cluster, "v1beta2")?;
    cluster.kubectl(&["create", "namespace", NAMESPACE])?;
    cluster.kubectl(&["create", "configmap", KUEUES_CONFIGURATION, "-n", NAMESPACE])?;
    // Nobody holds it, so admission would take it at once.
    let lease = json!({"metadata": {"namespace": NAMESPACE}});
    cluster.apply(&object("coordination.k8s.io/v1", "Lease", KUEUES_LEASE, lease).to_string())?;
    let job = cluster.get_json(&["job/steady", "-n", TEAM])?;
    for name in ["steady-a", "steady-b", "steady-c"] {
        let own =
            json!({"metadata": {"namespace": TEAM, "ownerReferences": controller_reference(&job)}});
        let pod = object("v1", "Pod", name, merged(job["spec"]["template"].clone(), own));
        cluster.apply(&pod.to_string())?;
        bind(&cluster, &pod)?;
    }
    Ok(cluster)
}

/// The name and version of every object that Kueue has or manages.
fn versions(cluster: &Cluster) -> Result<String> {
    let columns = "-ocustom-columns=KIND:kind,NAME:metadata.name,VERSION:metadata.resourceVersion";
    let kinds = "crds,resourceflavors,clusterqueues,localqueues,workloads,jobs,pods";
    let own = [format!("lease/{KUEUES_LEASE}"), format!("configmap/{KUEUES_CONFIGURATION}")];
    Ok(cluster.kubectl(&["get", kinds, "-n", TEAM, columns])?
        + &cluster.kubectl(&["get", &own[0], &own[1], "-n", NAMESPACE, columns])?)
}

#[test]
fn it_records_kueues_pods_and_writes_nothing_of_kueues() -> Result<()> {
    let cluster = cluster_of_kueue()?;
    let before = versions(&cluster)?;
    let cluster = Fixture::install_on(cluster, json!({}), &["--parts=ledger"])?;
    prepare(&cluster)?;
    let proxy = cluster.proxy()?;
    let mut replica = cluster.start_replica_behind(&proxy, &[])?;
    let own = merged(pod("own", 2), json!({"metadata": {"namespace": "default"}}));
    cluster.apply(&own.to_string())?;
    bind(&cluster, &own)?;

    wait_for("the pods to be recorded", PATIENCE, || {
        let records = read(&cluster)?;
        let queued = held(&records, |it| {
            [&*it.queue, &it.namespace, &it.flavor] == ["from-kueue-main", TEAM, "h100"]
        });
        let unqueued = held(&records, |it| [&*it.queue, &it.user] == ["", "admin"]);
        let length = records.span().map_or(0, |it| (it.end - it.start).0);
        ensure!(queued == 3 * length, "{queued} GPU-ms in {length} ms");
        ensure!(queued + unqueued == held(&records, |_| true), "{records:?}");
        Ok(unqueued > 0)
    })?;
    let page = scraper(&cluster, &replica)?()?;
    assert!(page.contains("# TYPE quotum_gpu_seconds_total counter"), "{page}");
    assert!(page.contains(r#"quotum_gpu_seconds_total{cluster_queue="from-kueue-main""#), "{page}");
    assert!(!page.contains("kueue_"), "{page}");
    for probe in ["/readyz", "/readyz/webhooks", "/healthz"] {
        assert_eq!(get(replica.ports.health, probe)?, (200, "ok".into()), "{probe}");
    }
    assert!(replica.process.terminate(PATIENCE)?.success());
    let log = replica.process.log();
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");

    assert_eq!(versions(&cluster)?, before);
    let own = [
        "/kueue-system/configmaps",
        "/kueue-system/configmaps/quotum-ledger",
        "/kueue-system/leases",
        "/kueue-system/leases/quotum",
        "/kueue-system/secrets/quotum-webhook-cert",
        "/mutatingwebhookconfigurations/quotum",
        "reviews",
    ];
    let others =
        proxy.requests(|it| it.is_write() && !own.iter().any(|end| it.path.ends_with(end)));
    assert!(others.is_empty(), "{others:?}");
    nothing_of_kueues_is_installed_or_writable(&cluster)
}

fn nothing_of_kueues_is_installed_or_writable(cluster: &Cluster) -> Result<()> {
    let roles =
        cluster.kubectl(&["get", "clusterroles,validatingwebhookconfigurations", "-oname"])?;
    assert!(!roles.contains("kueue") && !roles.contains("validatingwebhook"), "{roles}");
    let hooks = cluster.get_json(&["mutatingwebhookconfiguration/quotum"])?;
    let names: Vec<&Value> =
        hooks["webhooks"].as_array().into_iter().flatten().map(|it| &it["name"]).collect();
    assert_eq!(names, ["given-creator.quotum.dev", "missing-creator.quotum.dev"]);

    let rights = cluster.kubectl(&[
        "auth",
        "can-i",
        "--list",
        "--no-headers",
        "-n",
        TEAM,
        "--as",
        CONTROLLER,
    ])?;
    let writes = |line: &&str| {
        ["create", "update", "patch", "delete", "*]"]
            .iter()
            .any(|it| line.rsplit('[').next().is_some_and(|verbs| verbs.contains(it)))
    };
    let written = rights.lines().filter(writes).filter_map(|it| it.split(['.', ' ']).next());
    let mut written: Vec<_> = written.filter(|it| !it.ends_with("reviews")).collect();
    written.sort_unstable();
    assert_eq!(
        written,
        ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"],
        "{rights}"
    );
    for (user, request) in [
        (CONTROLLER, "update leases/c1f6bfd2.kueue.x-k8s.io -nkueue-system"),
        (CONTROLLER, "patch mutatingwebhookconfigurations/kueue-mutating-webhook-configuration"),
        ("finance", "patch configmaps -nkueue-system"),
    ] {
        assert!(!can(cluster, user, request), "{user}: {request}");
    }
    Ok(())
}
