//! `quotum manifests`, applied to an API server. No controller runs, as in an outage.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use quotum_cluster::{Cluster, Options, free_port, wait_for};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(90);
pub const CONTROLLER: &str = "system:serviceaccount:kueue-system:quotum";
const SERVER_SIDE: [&str; 4] = ["apply", "--server-side", "--force-conflicts", "--filename=-"];

pub fn manifests(args: &[&str]) -> Result<String> {
    let output = Command::new(env!("CARGO_BIN_EXE_quotum")).arg("manifests").args(args).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The flag for a webhook URL at which nothing listens.
fn webhook_url() -> Result<String> {
    Ok(format!("--webhook-url=https://127.0.0.1:{}", free_port()?))
}

fn installed(args: &[&str]) -> Result<Cluster> {
    let cluster = Cluster::start(Options::default())?;
    cluster.apply(&manifests(&[args, &[&webhook_url()?]].concat())?)?;
    wait_for("the kinds to be served", PATIENCE, || {
        cluster.kubectl(&["get", "ac,cq,co,lq,rf,topo,wpc,kwl"]).map(|_| true)
    })?;
    Ok(cluster)
}

fn kueue(kind: &str, name: &str, spec: &Value) -> String {
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
        .to_string()
}

fn pod_template() -> Value {
    json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]}})
}

fn job(namespace: &str, labels: &Value) -> String {
    let metadata = json!({"name": "job", "namespace": namespace, "labels": labels});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": pod_template()}})
        .to_string()
}

#[track_caller]
fn assert_refused(result: Result<String>, reason: &str) {
    let outcome = format!("{result:?}");
    assert!(result.is_err() && outcome.contains(reason), "expected `{reason}` in {outcome}");
}

pub fn can(cluster: &Cluster, user: &str, request: &str) -> bool {
    let args = ["auth", "can-i", "--as", user].into_iter().chain(request.split(' '));
    cluster.kubectl(&args.collect::<Vec<_>>()).is_ok()
}

#[test]
fn applying_again_keeps_what_the_controller_stored() -> Result<()> {
    let url = webhook_url()?;
    let cluster = installed(&["--serve-v1beta1-workloads"])?;
    // Any well-formed certificate will do for a bundle.
    let bundle = cluster.kubectl(&[
        "config",
        "view",
        "--flatten",
        "--output=jsonpath={.clusters[0].cluster.certificate-authority-data}",
    ])?;
    let places = [
        ("mutatingwebhookconfiguration/quotum", "/webhooks/0/clientConfig/caBundle"),
        ("validatingwebhookconfiguration/quotum", "/webhooks/7/clientConfig/caBundle"),
        ("crd/workloads.kueue.x-k8s.io", "/spec/conversion/webhook/clientConfig/caBundle"),
        ("secret/quotum-webhook-cert", "/data"),
    ];
    let stored = |path| if path == "/data" { json!({"ca.crt": bundle}) } else { json!(bundle) };
    for (object, path) in places {
        let patch = json!([{"op": "add", "path": path, "value": stored(path)}]).to_string();
        let manager = "--field-manager=quotum";
        cluster.kubectl(&[
            "patch",
            object,
            "-nkueue-system",
            manager,
            "--type=json",
            "-p",
            &patch,
        ])?;
    }

    let changed = manifests(&[&url])?;
    for apply in [&["apply", "--filename=-"][..], &SERVER_SIDE] {
        cluster.admin().run_with_input(apply, &changed)?;
        for (object, path) in places {
            let found = cluster.get_json(&[object, "-nkueue-system"])?;
            assert_eq!(found.pointer(path), Some(&stored(path)), "{object} after {apply:?}");
        }
    }
    Ok(())
}

#[test]
fn an_outage_blocks_only_what_quotum_manages() -> Result<()> {
    let cluster = installed(&[])?;
    let create =
        |job: &str| cluster.admin().run_with_input(&["create", "--dry-run=server", "-f-"], job);
    let (queued, plain) = (json!({"kueue.x-k8s.io/queue-name": "main"}), json!({}));
    assert_refused(create(&job("default", &queued)), "/mutate-batch-v1-job");
    create(&job("default", &plain))?;
    create(&job("kube-system", &queued))?;
    create(&job("kueue-system", &queued))?;

    let workload = kueue("Workload", "work", &json!({"podSets": [{"template": pod_template()}]}));
    assert_refused(create(&workload), "/validate-kueue-x-k8s-io-v1beta2-workload");
    let controller =
        cluster.admin().with_kubeconfig(&cluster.kubeconfig_for("kueue-system", "quotum")?);
    controller.run_with_input(&["create", "-ndefault", "-f-"], &workload)?;

    let file = cluster.folder().join("config.yaml");
    fs::write(
        &file,
        format!("{}manageJobsWithoutQueueName: true", quotum_install::DEFAULT_CONFIGURATION),
    )?;
    cluster.apply(&manifests(&[&webhook_url()?, &format!("--config={}", file.display())])?)?;
    wait_for("unlabelled Jobs to be held", PATIENCE, || {
        Ok(create(&job("default", &plain)).is_err())
    })?;
    create(&job("kube-system", &plain)).map(drop)
}

#[test]
fn the_pods_are_restricted_and_each_role_has_only_its_rights() -> Result<()> {
    let mut cluster = Cluster::start(Options::default())?;
    cluster.kubectl(&["create", "namespace", "kueue-system"])?;
    let restricted = "pod-security.kubernetes.io/enforce=restricted";
    cluster.kubectl(&["label", "namespace", "kueue-system", restricted])?;
    cluster.apply(&manifests(&[])?)?;
    cluster.start_controller_manager()?;
    wait_for("two pods", PATIENCE, || {
        Ok(cluster.kubectl(&["get", "pods", "-nkueue-system", "-oname"])?.lines().count() == 2)
    })?;

    for role in ["admin", "user"] {
        let (from, to) =
            (format!("--clusterrole=kueue-batch-{role}-role"), format!("--user={role}"));
        cluster.kubectl(&["create", "clusterrolebinding", role, &from, &to])?;
    }
    wait_for("the roles to be filled", PATIENCE, || {
        Ok(can(&cluster, "admin", "create clusterqueues")
            && can(&cluster, "user", "list localqueues"))
    })?;
    for (user, request, is_allowed) in [
        ("user", "create jobs", true),
        ("user", "create workloads", false),
        ("user", "patch localqueues", false),
        ("admin", "patch workloads --subresource=status", false),
        (CONTROLLER, "patch workloads --subresource=status", true),
        (CONTROLLER, "update leases/c1f6bfd2.kueue.x-k8s.io -nkueue-system", true),
        (CONTROLLER, "update leases/quotum -nkueue-system", true),
        (CONTROLLER, "update leases/another -nkueue-system", false),
        (CONTROLLER, "watch secrets/quotum-webhook-cert -nkueue-system", true),
        (CONTROLLER, "list secrets -nkueue-system", false),
        (CONTROLLER, "patch crd/cohorts.kueue.x-k8s.io", true),
        (CONTROLLER, "patch crd/another.example.com", false),
        (CONTROLLER, "patch mutatingwebhookconfigurations/another", false),
        (CONTROLLER, "create jobs", false),
        (CONTROLLER, "delete admissionchecks", false),
        (CONTROLLER, "patch clusterroles/kueue-clusterqueue-viewer-role", true),
        (CONTROLLER, "patch clusterroles/cluster-admin", false),
        (CONTROLLER, "create clusterrolebindings", false),
        (CONTROLLER, "list configmaps -ndefault", false),
    ] {
        assert_eq!(can(&cluster, user, request), is_allowed, "{user}: {request}");
    }
    Ok(())
}

#[test]
fn the_crds_alone_refuse_what_a_schema_can() -> Result<()> {
    let cluster = installed(&["--crds"])?;
    let groups = |covered: Value, limit: &str| {
        let resources = json!([{"name": "cpu", "nominalQuota": 2, limit: "1"}]);
        json!([{"coveredResources": covered, "flavors": [{"name": "a", "resources": resources}]}])
    };
    let levels = |labels: &[&str]| json!({"levels": labels.iter().map(|it| json!({"nodeLabel": it})).collect::<Vec<_>>()});
    let pod_sets = json!([{"count": 2, "minCount": 2, "template": pod_template()}]);
    let class = |kind| json!({"group": "kueue.x-k8s.io", "kind": kind, "name": "high"});
    let placed = json!({"topologyName": "racks", "nodeLabels": {"gpu": "a"}});

    // Each row is a valid spec, a change to it, and why the change is refused.
    #[rustfmt::skip]
    let cases = [
        ("AdmissionCheck", json!({"controllerName": "a"}), json!({"controllerName": "b"}), "cannot be changed"),
        ("LocalQueue", json!({"clusterQueue": "a"}), json!({"clusterQueue": "b"}), "cannot be changed"),
        ("ClusterQueue", json!({"cohortName": "a", "resourceGroups": groups(json!(["cpu"]), "borrowingLimit")}), json!({"cohortName": null}), "limits need a cohort"),
        ("Cohort", json!({"parentName": "a"}), json!({"resourceGroups": groups(json!(["cpu", "memory"]), "lendingLimit")}), "exactly the coveredResources"),
        ("ClusterQueue", json!({"preemption": {"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "LowerPriority"}}}), json!({"preemption": {"reclaimWithinCohort": null}}), "needs a reclaimWithinCohort"),
        ("ClusterQueue", json!({"flavorFungibility": {"whenCanBorrow": "TryNextFlavor", "preference": "BorrowingOverPreemption"}}), json!({"flavorFungibility": {"whenCanBorrow": null}}), "preference needs both"),
        ("ResourceFlavor", json!({}), json!({"topologyName": "racks"}), "needs at least one entry"),
        ("ResourceFlavor", placed.clone(), json!({"nodeLabels": {"gpu": "b"}}), "cannot be changed once"),
        ("ResourceFlavor", placed, json!({"tolerations": [{"operator": "Exists"}]}), "cannot be changed once"),
        ("ResourceFlavor", json!({"nodeTaints": [{"key": "a", "effect": "NoSchedule"}]}), json!({"nodeTaints": [{"key": "a", "effect": "No"}]}), "the effect must be"),
        ("ResourceFlavor", json!({"tolerations": [{"key": "a"}]}), json!({"tolerations": [{"effect": "No", "key": "a"}]}), "the effect must be"),
        ("ResourceFlavor", json!({"tolerations": [{"operator": "Exists"}]}), json!({"tolerations": [{"value": "a"}]}), "needs the operator"),
        ("ResourceFlavor", json!({}), json!({"tolerations": [{"key": "a", "tolerationSeconds": 1}]}), "needs the effect NoExecute"),
        ("Topology", levels(&["rack", "kubernetes.io/hostname"]), levels(&["rack"]), "cannot be changed"),
        ("Topology", levels(&["rack"]), levels(&["rack", "rack"]), "may appear twice"),
        ("Topology", levels(&["rack"]), levels(&["kubernetes.io/hostname", "rack"]), "only be the last level"),
        ("Workload", json!({"podSets": pod_sets}), json!({"podSets": [{"minCount": 2, "template": pod_template()}]}), "must not exceed count"),
        ("Workload", json!({"podSets": pod_sets}), json!({"priorityClassRef": class("WorkloadPriorityClass")}), "needs a priority"),
        ("Workload", json!({"podSets": pod_sets, "priority": 1, "priorityClassRef": class("WorkloadPriorityClass")}), json!({"priorityClassRef": class("PriorityClass")}), "is in scheduling.k8s.io"),
    ];
    for (index, (kind, valid, change, reason)) in cases.into_iter().enumerate() {
        let name = format!("case-{index}");
        cluster.apply(&kueue(kind, &name, &valid))?;
        let patch = json!({"spec": change}).to_string();
        assert_refused(
            cluster.kubectl(&["patch", kind, &name, "--type=merge", "-p", &patch]),
            reason,
        );
    }
    Ok(())
}

#[test]
fn the_crds_alone_guard_an_admitted_workload() -> Result<()> {
    let cluster = installed(&["--crds"])?;
    let class =
        |name| json!({"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": name});
    let spec = json!({"podSets": [{"template": pod_template()}], "priority": 1, "priorityClassRef": class("low")});
    cluster.apply(&kueue("Workload", "work", &spec))?;
    let patch = |part: &str, change: Value| {
        let change = json!({part: change}).to_string();
        let subresource = if part == "status" { "--subresource=status" } else { "--subresource=" };
        cluster.kubectl(&["patch", "kwl", "work", subresource, "--type=merge", "-p", &change])
    };
    let conditions = ["QuotaReserved", "Admitted"].map(|it| json!({"type": it, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}));
    let admitted = |assignments| json!({"conditions": conditions, "admission": {"clusterQueue": "gpus", "podSetAssignments": assignments}});
    assert_refused(
        patch("status", admitted(json!([{"name": "main"}, {"name": "other"}]))),
        "one entry for each pod set",
    );
    patch("status", admitted(json!([{"name": "main"}])))?;

    patch("spec", json!({"priorityClassRef": class("high")}))?;
    let of_pods = json!({"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "high"});
    for other in [of_pods, Value::Null] {
        assert_refused(
            patch("spec", json!({"priorityClassRef": other})),
            "class cannot be changed",
        );
    }
    assert_refused(
        patch("spec", json!({"maximumExecutionTimeSeconds": 5})),
        "while the workload is admitted",
    );
    assert_refused(
        patch("status", json!({"clusterName": "east", "nominatedClusterNames": ["west"]})),
        "must be empty",
    );
    Ok(())
}

#[test]
fn workloads_merge_by_key_keep_new_fields_and_cost_no_conversion() -> Result<()> {
    let cluster = installed(&["--crds"])?;
    let spec = |queue| json!({"queueName": queue, "podSets": [{"template": pod_template()}]});
    cluster.apply(&kueue("Workload", "work", &spec("first")))?;
    cluster.apply(&kueue("Workload", "work", &spec("main")))?;
    let admission = json!({"clusterQueue": "gpus", "podSetAssignments": [{"name": "main"}]});
    for (manager, condition) in [("one", "QuotaReserved"), ("another", "Admitted")] {
        let condition = json!({"type": condition, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = json!({"admission": admission, "conditions": [condition]});
        let workload = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": {"name": "work"}, "status": status});
        let args =
            [&SERVER_SIDE[..], &["--subresource=status", "--field-manager", manager]].concat();
        cluster.admin().run_with_input(&args, &workload.to_string())?;
    }
    let conditions = &cluster.get_json(&["kwl", "work"])?["status"]["conditions"];
    assert_eq!(conditions.as_array().map(Vec::len), Some(2));
    assert_refused(
        cluster.apply(&kueue("Workload", "work", &spec("last"))),
        "while quota is reserved",
    );

    let mut from_the_future = pod_template();
    from_the_future["spec"]["containers"][0]["newField"] = json!(true);
    cluster.apply(&kueue(
        "Workload",
        "new",
        &json!({"podSets": [{"template": from_the_future}]}),
    ))?;
    let stored = cluster.get_json(&["kwl", "new"])?;
    assert_eq!(stored["spec"]["podSets"][0]["template"], from_the_future);

    let in_queue = "--field-selector=status.admission.clusterQueue=gpus";
    let table = cluster.kubectl(&["get", "kwl", in_queue, "--no-headers"])?;
    assert_eq!(
        table.split_whitespace().take(4).collect::<Vec<_>>(),
        ["work", "main", "gpus", "True"]
    );

    // Nothing listens, so every call to the webhook is a failure.
    let was_called = || {
        let metrics = cluster.kubectl(&["get", "--raw=/metrics"])?;
        Ok(metrics.lines().any(|line| {
            line.starts_with("apiserver_conversion_webhook_request_total")
                && line.contains(r#"result="failure""#)
        }))
    };
    assert!(!was_called()?);
    cluster.apply(&manifests(&["--crds", "--serve-v1beta1-workloads", &webhook_url()?])?)?;
    wait_for("v1beta1 to cost a conversion", PATIENCE, || {
        cluster.kubectl(&["get", "kwl"])?;
        was_called()
    })
}

#[test]
fn the_crd_of_grants_installs_alone_and_refuses_mistakes_without_a_webhook() -> Result<()> {
    let cluster = Cluster::start(Options::default())?;
    let own = ["apply", "--server-side", "--selector=quotum.dev/own-api", "--filename=-"];
    cluster.admin().run_with_input(&own, &manifests(&["--crds"])?)?;
    assert_eq!(cluster.kubectl(&["get", "crds", "-oname"])?.lines().count(), 1);

    let gpus =
        |quantity: Value| json!({"flavor": "h100", "name": "nvidia.com/gpu", "quantity": quantity});
    let apply = |field: &str, value: Value| {
        let mut spec = json!({
            "clusterQueue": "vision", "from": {"kind": "Cohort", "name": "all"},
            "start": "2096-03-02T00:00:00Z", "end": "2096-03-09T00:00:00Z", "resources": [gpus(json!(256))],
        });
        spec[field] = value;
        let grant = json!({"apiVersion": "quotum.dev/v1alpha1", "kind": "QuotaGrant", "metadata": {"name": "g"}, "spec": spec});
        cluster.admin().run_with_input(&["apply", "--filename=-"], &grant.to_string())
    };
    wait_for("grants to be served", PATIENCE, || apply("leadTime", json!("1w1.5d")).map(|_| true))?;
    apply("resources", json!([gpus(json!("500m"))]))?;
    apply("from", json!({"kind": "Cohort", "name": "vision"}))?;
    assert_eq!(cluster.get_json(&["quotagrant/g"])?["spec"]["leadTime"], "24h");
    let table = cluster.kubectl(&["get", "quotagrants", "--no-headers"])?;
    let cells: Vec<_> = table.split_whitespace().take(6).collect();
    assert_eq!(
        cells,
        ["g", "vision", "vision", "2096-03-02T00:00:00Z", "2096-03-09T00:00:00Z", "256"]
    );

    for (field, value, reason) in [
        ("end", json!("2096-03-02T01:00:00+01:00"), "end must be after start"),
        ("clusterQueue", json!("Vision"), "should match"),
        ("from", json!({"kind": "ClusterQueue", "name": "vision"}), "from must not be"),
        ("from", json!({"kind": "LocalQueue", "name": "a"}), "Unsupported value"),
        ("leadTime", json!("-1d"), "not negative"),
        ("leadTime", json!("1 day"), "must be a duration"),
        ("resources", json!([]), "at least 1"),
        ("resources", json!([gpus(json!(0))]), "greater than or equal to 1"),
        ("resources", json!([gpus(json!("0.0"))]), "should match"),
        ("resources", json!([gpus(json!("-1Gi"))]), "should match"),
        ("resources", json!([gpus(json!(1)), gpus(json!(2))]), "Duplicate value"),
    ] {
        assert_refused(apply(field, value), reason);
    }
    Ok(())
}
