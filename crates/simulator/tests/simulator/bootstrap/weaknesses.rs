//! Where Open Data Hub's operator falls short, and quotum must not.

use super::*;

#[test]
fn later_gpus_get_quota_and_later_edits_reach_the_operator() {
    let mut cluster = bare([
        component("Unmanaged"),
        operator(),
        node("cpu", 0),
        config_map("manageJobsWithoutQueueName: false"),
        node("gpu", 8).at(10),
        config_map("manageJobsWithoutQueueName: true").at(10),
    ]);
    assert_eq!(gpus(cluster.at(9)), "");
    assert_eq!(operator_config(&cluster)["workloadManagement"]["labelPolicy"], "QueueName");
    assert_eq!([gpus(cluster.at(10)), cpus(&cluster)], ["8", "64"]);
    assert_eq!(operator_config(&cluster)["workloadManagement"]["labelPolicy"], "None");
}

#[test]
fn only_what_can_take_work_counts() {
    let mut cluster = bare([
        managed(),
        offering(node("sound", 8), json!({"amd.com/gpu": "0"})),
        cordoned(node("cordoned", 8)),
        unready(node("unready", 8)),
        tainted(node("reserved", 8), "example.com/reserved"),
        tainted(node("master", 0), "node-role.kubernetes.io/control-plane"),
        daemon_set("logs", json!({"cpu": "500m", "memory": "1Gi"})),
    ]);
    assert_eq!([gpus(cluster.at(0)), cpus(&cluster)], ["8", "31500m"]);
    assert_eq!(quota_in(&cluster, "default", "memory"), "default-flavor=127Gi");
    assert_eq!(names(&cluster, "ResourceFlavor"), ["default-flavor", "nvidia-gpu-flavor"]);
    let census =
        "True GPUsFound Nodes that can take work: 1 of 5 (1 not ready, 1 cordoned, 1 tainted";
    assert_said(&cluster, "HardwareFound", census);
}

#[test]
fn models_are_kept_apart_and_other_resources_can_be_asked_for() {
    const MIG: &str = "nvidia.com/mig-1g.10gb";
    let asks = with_option("by-model", "true").annotated("quotum.dev/mig", "true");
    let mut cluster = bare([
        asks.annotated("quotum.dev/resources", "ephemeral-storage"),
        ml(),
        offering(of_model("a", "NVIDIA-A100", 0), json!({MIG: "7", "ephemeral-storage": "1Ti"})),
        tainted(of_model("h", "NVIDIA-H100", 8), GPU),
        of_model("t", "Tesla-T4", 4),
        plain_job("big", 8).pod(json!({"nodeSelector": {MODEL: "NVIDIA-H100"}})),
        plain_job("slice", 0).requests(json!({MIG: 1, "ephemeral-storage": "1Gi"})),
    ]);
    assert_eq!(gpus(cluster.at(0)), "nvidia-a100=0 nvidia-h100=8 tesla-t4=4");
    assert_eq!(quota_in(&cluster, "default", MIG), "nvidia-a100=7 nvidia-h100=0 tesla-t4=0");
    let tolerations = json!([{"key": GPU, "operator": "Exists"}]);
    assert_eq!(
        cluster.get("ResourceFlavor", "nvidia-h100")["spec"],
        json!({"nodeLabels": {MODEL: "NVIDIA-H100"}, "tolerations": tolerations})
    );
    assert_eq!(cluster.running(), ["big", "slice"]);
    assert_eq!(cluster.summary().total.started, 2);
}

#[test]
fn unlabelling_and_renaming_leave_nothing_behind() {
    let renamed = json!({"defaultClusterQueueName": "gpus", "defaultLocalQueueName": "main"});
    let mut cluster = bare([
        managed(),
        node("a", 8),
        ml(),
        namespace("web", json!({MANAGED: "true"})),
        plain_job("train", 8).runs_for(25),
        namespace("web", json!({})).at(10),
        managed().spec(json!({"defaultClusterQueueName": "gpus"})).at(20),
        managed().spec(renamed).at(30),
    ]);
    assert_eq!(names(cluster.at(9), "LocalQueue"), ["ml/default", "web/default"]);
    assert_eq!(names(cluster.at(10), "LocalQueue"), ["ml/default"]);
    assert!(cluster.get("Namespace", "web")["metadata"]["labels"][OLDER].is_null());
    assert_eq!(cluster.at(20).get("LocalQueue", "default")["spec"]["clusterQueue"], "gpus");
    assert_eq!(cluster.running(), ["train"]);
    assert_eq!(names(cluster.at(30), "ClusterQueue"), ["gpus"]);
    assert_eq!(names(&cluster, "LocalQueue"), ["ml/main"]);
    assert_eq!(cluster.summary().total.evictions, 0);
}

#[test]
fn a_namespace_is_written_once_and_keeps_its_false_and_may_terminate() {
    let ending =
        json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.com/slow"]});
    let mut cluster = bare([
        managed(),
        node("a", 8),
        namespace("ending", json!({MANAGED: "true"})).with(json!({"metadata": ending})),
        namespace("opted-out", json!({MANAGED: "false", OLDER: "true"})),
        namespace("old", json!({OLDER: "true"})),
        node("b", 8).at(10),
        with_option("mig", "true").at(20),
    ]);
    let all =
        |cluster: &Cluster| ["ending", "opted-out", "old"].map(|it| cluster.get("Namespace", it));
    let before = all(cluster.at(0));
    assert_eq!(before[1]["metadata"]["labels"][MANAGED], "false");
    assert_eq!(before[2]["metadata"]["labels"][MANAGED], "true");
    assert_eq!(all(cluster.at(30)), before);
    assert_eq!(names(&cluster, "LocalQueue"), ["old/default"]);
    assert_said(&cluster, "Ready", "True");
    assert_said(&cluster, "NamespacesServed", "False NamespaceTerminating");
}

#[test]
fn plain_kubernetes_is_ready_and_each_stop_has_its_own_reason() {
    assert_said(bare([managed(), node("a", 8)]).at(0), "Ready", "True");
    for (docs, reason) in [
        (vec![managed(), operator()], "False KueueOperatorAlreadyInstalled"),
        (vec![component("Unmanaged")], "False KueueOperatorNotInstalled"),
    ] {
        let mut cluster = bare(docs.into_iter().chain([node("a", 8), ml()]));
        for type_ in ["Ready", "KueueReady", "ProvisioningSucceeded"] {
            assert_said(cluster.at(0), type_, reason);
        }
        assert_eq!(cluster.get("Kueue", "default-kueue")["status"]["phase"], "Not Ready");
        assert!(names(&cluster, "ResourceFlavor").is_empty());
    }
}

#[test]
fn the_conversion_loses_no_setting() {
    let text = "
        apiVersion: config.kueue.x-k8s.io/v1beta2
        integrations:
          frameworks: [kubeflow.org/mpijob, example.com/unheard-of]
          externalFrameworks: [PipelineRun.v1.tekton.dev]
          labelKeysToCopy: [team, cost-centre]
        waitForPodsReady: {timeout: 5m, blockAdmission: true}
        fairSharing: {preemptionStrategies: [LessThanInitialShare]}";
    let mut cluster = bare([component("Unmanaged"), operator(), config_map(text)]);
    let frameworks = [
        "BatchJob",
        "Deployment",
        "MPIJob",
        "Pod",
        "PyTorchJob",
        "RayCluster",
        "RayJob",
        "StatefulSet",
    ];
    let expected = json!({
        "integrations": {
            "frameworks": frameworks,
            "externalFrameworks": [{"group": "tekton.dev", "version": "v1", "resource": "pipelineruns"}],
            "labelKeysToCopy": [{"key": "cost-centre"}, {"key": "team"}],
        },
        "gangScheduling": {"policy": "ByWorkload", "byWorkload": {"admission": "Sequential", "timeout": "5m"}},
        "preemption": {
            "preemptionPolicy": "FairSharing",
            "fairSharing": {"enable": true, "preemptionStrategies": ["LessThanInitialShare"]},
        },
    });
    assert_eq!(operator_config(cluster.at(0)), expected);
    assert!(said(&cluster, "OperatorConfigured").ends_with("no name for example.com/unheard-of"));
}

#[test]
fn new_work_in_a_managed_namespace_names_a_queue_and_older_work_stays_editable() {
    let pod = || object("v1", "Pod", "pod", json!({"spec": pod_spec(json!({"cpu": 1}))}));
    let server = object("apps/v1", "Deployment", "server", json!({})).requests(json!({"cpu": 1}));
    let queued = || labelled(plain_job("queued", 1), json!({QUEUE_NAME: "main"}));
    let mut cluster = bare([
        managed().spec(json!({"defaultLocalQueueName": "main"})),
        node("a", 8),
        plain_job("older", 1),
        ml().at(10),
        labelled(plain_job("older", 1), json!({"edited": "yes"})).at(20),
        queued().at(20),
        plain_job("unnamed", 1).at(20),
        labelled(plain_job("empty", 1), json!({QUEUE_NAME: ""})).at(20),
        within("ml", pod()).at(20),
        within("ml", server).at(20),
        within("elsewhere", pod()).at(20),
        plain_job("queued", 1).at(30),
    ]);
    assert_eq!(names(cluster.at(30), "Job"), ["ml/older", "ml/queued"]);
    assert_eq!(names(&cluster, "Pod"), ["elsewhere/pod"]);
    assert_eq!(cluster.get("Job", "older")["metadata"]["labels"]["edited"], "yes");
    assert_eq!(cluster.get("Job", "queued")["metadata"]["labels"][QUEUE_NAME], "main");
    let refused = cluster.summary().never_started;
    assert_eq!(refused[0].examples, ["ml/unnamed", "ml/pod", "ml/server"], "{refused:?}");
    assert!(
        refused[0].message.contains("is required") && refused[1].message.contains("not be empty")
    );
}
