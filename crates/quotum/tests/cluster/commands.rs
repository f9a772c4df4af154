//! Every command says the same of a cluster as of its snapshot, and admits what it may not list.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use quotum_api::Kind;
use quotum_cluster::{Cluster, Options, Process, free_port, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NAMESPACE, PATIENCE};
use crate::objects::*;
use crate::webhooks::kueue;

const HOST: &str = "kubernetes.io/hostname";
/// The commands that use a kubeconfig, and have no snapshot to be compared with.
const NOT_QUESTIONS: [&str; 3] = ["agent", "run", "snapshot"];
/// The fields that may differ for a snapshot, since they follow the clock or say whether a cluster was written to.
const MAY_DIFFER: [&str; 4] = ["at", "startsAt", "startsInSeconds", "applied"];

/// Runs quotum. Returns whether it succeeded, and then what it printed or else its error.
fn quotum(kubeconfig: &Path, arguments: &[&str]) -> Result<(bool, String)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quotum"));
    let output = command.args(arguments).env("KUBECONFIG", kubeconfig).output()?;
    if output.status.success() {
        return Ok((true, String::from_utf8(output.stdout)?));
    }
    Ok((false, String::from_utf8(output.stderr)?.lines().last().unwrap_or_default().into()))
}

/// The answer as JSON, which has to be the same for the snapshot. An error is a string.
fn ask(kubeconfig: &Path, snapshot: &str, question: &str) -> Result<Value> {
    let answer = |source: &[&str]| {
        let mut arguments: Vec<_> = question.split(' ').collect();
        let flags = arguments.iter().position(|it| it.starts_with('-')).unwrap_or(arguments.len());
        arguments.splice(flags..flags, source.iter().copied().chain(["-ojson"]));
        let (is_ok, text) = quotum(kubeconfig, &arguments)?;
        let mut answer = if is_ok { serde_json::from_str(&text)? } else { json!(text) };
        if let Some(fields) = answer.as_object_mut() {
            fields.retain(|key, _| !MAY_DIFFER.contains(&&**key));
        }
        anyhow::Ok(answer)
    };
    let live = answer(&[])?;
    assert_eq!(live, answer(&[snapshot])?, "{question}");
    Ok(live)
}

/// The page from the tree on, without the headings that give the time.
fn page(cluster: &Cluster, source: &[&str]) -> Result<String> {
    let port = free_port()?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_quotum"));
    command.args(["dashboard", &format!("--port={port}")]).args(source);
    let log = cluster.folder().join("dashboard.log");
    let mut server = Process::spawn(command.env("KUBECONFIG", cluster.kubeconfig()), &log)?;
    let mut page = String::new();
    server.wait_until("the page", PATIENCE, || {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.write_all(b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        Ok(stream.read_to_string(&mut page)? > 0)
    })?;
    let (_, rest) = page.split_once("<section id=\"tree\">").context("no tree")?;
    Ok(rest.lines().filter(|it| !it.contains("UTC</small>")).collect())
}

fn commands_that_read_a_cluster(kubeconfig: &Path) -> Result<BTreeSet<String>> {
    let (_, help) = quotum(kubeconfig, &["--help"])?;
    let listed = help.lines().skip_while(|it| *it != "Commands:").skip(1);
    let mut all = BTreeSet::new();
    for name in listed.map_while(|it| it.split_whitespace().next()) {
        if quotum(kubeconfig, &[name, "--help"])?.1.contains("--kubeconfig <") {
            all.insert(name.into());
        }
    }
    Ok(all)
}

fn take_snapshot(cluster: &Cluster, kubeconfig: &Path) -> Result<String> {
    let (is_ok, text) = quotum(kubeconfig, &["snapshot"])?;
    ensure!(is_ok, "{text}");
    save(cluster, "snapshot.yaml", &text)
}

fn save(cluster: &Cluster, name: &str, text: &str) -> Result<String> {
    let file = cluster.folder().join(name);
    fs::write(&file, text)?;
    Ok(file.display().to_string())
}

fn cluster_queue(name: &str, gpus: u32) -> String {
    let flavors = json!([{"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]);
    let groups = json!([{"coveredResources": [GPU], "flavors": flavors}]);
    let spec = json!({"cohortName": "company", "namespaceSelector": {}, "resourceGroups": groups});
    kueue("v1beta2", "ClusterQueue", name, spec)
}

/// `borrower` runs on 8 GPUs of which it owns 4, `done` has finished, and `large` waits.
fn set_up(cluster: &Cluster) -> Result<()> {
    let room = json!({GPU: "8", "cpu": "8", "memory": "8Gi", "pods": "10"});
    let nodes = ["a", "b"].map(|name| {
        let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
        object("v1", "Node", name, json!({"metadata": {"labels": {HOST: name, "pool": "h100"}}, "status": status}))
    });
    let labels = json!({"app": "logs"});
    let container =
        json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}});
    let daemons = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
    let descriptor = json!({
        "metadata": {"namespace": NAMESPACE, "annotations": {"quotum.dev/quota-kind": "ClusterQueue"}},
        "spec": {
            "allocationStrategy": {"allocationStrategyType": "Constant", "constant": {"constantAllocated": true}},
            "targetAllocationsPolicy": {"requestsTargetPercent": {GPU: 80}},
        },
    });
    let kind = Kind::ResourceQuotaDescriptor;
    let plain = [
        object("apps/v1", "DaemonSet", "logs", json!({"spec": daemons})),
        object(
            "v1",
            "ResourceQuota",
            "gpus",
            json!({"spec": {"hard": {"requests.nvidia.com/gpu": "12"}}}),
        ),
        object(kind.api_version(), kind.name(), "product", descriptor),
    ];
    let queues = [
        kueue("v1beta2", "Topology", "dc", json!({"levels": [{"nodeLabel": HOST}]})),
        kueue(
            "v1beta2",
            "ResourceFlavor",
            "h100",
            json!({"topologyName": "dc", "nodeLabels": {"pool": "h100"}}),
        ),
        kueue("v1beta2", "Cohort", "company", json!({})),
        cluster_queue("research", 4),
        cluster_queue("product", 12),
        kueue("v1beta2", "LocalQueue", "research", json!({"clusterQueue": "research"})),
        kueue("v1beta2", "LocalQueue", "product", json!({"clusterQueue": "product"})),
    ];
    let all: Vec<_> = nodes.iter().chain(&plain).map(Value::to_string).chain(queues).collect();
    cluster.apply(&all.join("\n"))?;

    let sets = json!([{"name": "main", "count": 1, "template": template(2)}]);
    cluster.apply(&kueue(
        "v1beta2",
        "Workload",
        "done",
        json!({"queueName": "product", "podSets": sets}),
    ))?;
    cluster.apply(&job("borrower", "research", 8).to_string())?;
    expect_started(cluster, &["borrower"])?;
    wait_for("an admission", PATIENCE, || {
        Ok(is_true(&cluster.get_json(&["workload", "done"])?, "Admitted"))
    })?;
    // Conditions have whole seconds, and a run of none would not show.
    sleep(Duration::from_secs(2));
    let finished = json!({"type": "Finished", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": format!("{:.0}", Timestamp::now())});
    let patch =
        json!([{"op": "add", "path": "/status/conditions/-", "value": finished}]).to_string();
    cluster.kubectl(&[
        "patch",
        "workload",
        "done",
        "--subresource=status",
        "--type=json",
        "-p",
        &patch,
    ])?;
    cluster.apply(&job("large", "product", 8).to_string())?;
    wait_for("the statuses", PATIENCE, || {
        let queue = cluster.get_json(&["clusterqueue", "product"])?["status"].take();
        let judged = cluster.get_json(&["rqd", "product", "-n", NAMESPACE])?["status"].take();
        let has_reason = workload_of(cluster, "large")?["status"]["conditions"].is_array();
        let lends = judged["maxUsedQuota"]["requests.nvidia.com/gpu"] == "6";
        Ok(queue["pendingWorkloads"] == 1 && queue["admittedWorkloads"] == 0 && has_reason && lends)
    })
}

#[test]
fn every_command_says_the_same_of_a_cluster_as_of_its_snapshot() -> Result<()> {
    let cluster = Fixture::install_without_ledger(
        Options { controller_manager: false, scheduler: false },
        json!({}),
    )?;
    let mut replica = cluster.start_replica()?;
    set_up(&cluster)?;
    // Nothing may change between the two readings.
    replica.process.kill();
    let (admin, end) = (cluster.kubeconfig(), format!("{:.0}", Timestamp::now()));
    let configuration = json!({
     "apiVersion": Kind::Configuration.api_version(),
     "kind": "Configuration",
     "resources": {"excludeResourcePrefixes": ["example.com/free"]},
    });
    let stored = json!({"metadata": {"namespace": "kueue-system"}, "data": {"config.yaml": configuration.to_string()}});
    cluster.apply(&object("v1", "ConfigMap", "quotum", stored).to_string())?;
    let snapshot = take_snapshot(&cluster, admin)?;
    assert!(
        fs::read_to_string(&snapshot)?.contains("example.com/free"),
        "the stored Configuration"
    );
    let change = save(&cluster, "change.json", &cluster_queue("product", 0))?;
    let new_job = save(&cluster, "job.json", &job("new", "product", 2).to_string())?;
    let (plan, usage) = (format!("plan --change {change}"), format!("usage --to {end}"));
    let questions = [
        ("status", "/trees/0/resources/0/used", json!("8")),
        ("explain default/large", "/limits/0/kind", json!("ResourceQuota")),
        (&format!("explain -f {new_job}"), "/state", json!("Waiting")),
        (&plan, "/strands", json!(["default/large"])),
        (&usage, "/jobs", json!(2)),
        (&usage, "/lostGpuHours", json!(0.0)),
        ("rightsize", "/quotas/0/resources/0/peak", json!("6")),
        ("rightsize --revert", "/changes", json!([])),
        ("bootstrap", "/kind", json!("List")),
    ];
    let mut asked: BTreeSet<_> = NOT_QUESTIONS.map(String::from).into();
    for (question, pointer, expected) in questions {
        let answer = ask(admin, &snapshot, question)?;
        assert_eq!(answer.pointer(pointer), Some(&expected), "{question}: {answer}");
        asked.extend(question.split(' ').next().map(Into::into));
    }
    let live = page(&cluster, &[])?;
    assert!(live.contains("default/large"), "{live}");
    assert_eq!(live, page(&cluster, &[&snapshot])?);
    asked.insert("dashboard".into());
    assert_eq!(asked, commands_that_read_a_cluster(admin)?, "each needs a question here");

    let tree = ask(admin, &snapshot, "status")?["trees"].take();
    let hours = ask(admin, &snapshot, &usage)?["rows"].take();
    let reader = reader_of_queues(&cluster)?;
    let snapshot = take_snapshot(&cluster, &reader)?;
    let explain = "explain default/large";
    for (question, key, expected) in
        [("status", "trees", tree), (&usage, "rows", hours), (explain, "state", json!("Waiting"))]
    {
        let answer = ask(&reader, &snapshot, question)?;
        assert_eq!(answer[key], expected, "{question}");
        assert!(answer["unknown"].to_string().contains("nodes could not be listed"), "{answer}");
    }
    let answer = ask(&reader, &snapshot, explain)?;
    assert!(
        answer["assumption"] == "Unlisted"
            && answer["reasons"].to_string().contains("ResourceQuota"),
        "{answer}"
    );
    for question in [&plan, "bootstrap", "status --until 1h", &format!("explain -f {new_job}")] {
        let error = ask(&reader, &snapshot, question)?;
        assert!(
            error.as_str().is_some_and(|it| it.contains("no answer") && it.contains("nodes")),
            "{error}"
        );
    }
    assert!(!quotum(&reader, &["rightsize", "-n", NAMESPACE])?.0);
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]);
    let role = json!({"metadata": {"namespace": NAMESPACE}, "rules": rules});
    cluster.apply(&object("rbac.authorization.k8s.io/v1", "Role", "reader", role).to_string())?;
    let binding = ["--role=reader", "--serviceaccount=default:reader", "-n", NAMESPACE];
    cluster.kubectl(&[&["create", "rolebinding", "reader"], &binding[..]].concat())?;
    wait_for("rightsize to do with the rights of one namespace", PATIENCE, || {
        Ok(quotum(&reader, &["rightsize", "-n", NAMESPACE])?.1.contains("ClusterQueue product"))
    })
}

/// The kubeconfig of somebody who may list Jobs and Kueue's kinds, and nothing else.
fn reader_of_queues(cluster: &Cluster) -> Result<PathBuf> {
    let rules =
        json!([{"apiGroups": ["kueue.x-k8s.io", "batch"], "resources": ["*"], "verbs": ["list"]}]);
    let role =
        object("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", json!({"rules": rules}));
    cluster.apply(&role.to_string())?;
    cluster.kubectl(&["create", "serviceaccount", "reader"])?;
    let binding = ["--clusterrole=reader", "--serviceaccount=default:reader"];
    cluster.kubectl(&[&["create", "clusterrolebinding", "reader"], &binding[..]].concat())?;
    let kubeconfig = cluster.kubeconfig_for("default", "reader")?;
    let kubectl = cluster.admin().with_kubeconfig(&kubeconfig);
    wait_for("the role", PATIENCE, || kubectl.run(&["get", "clusterqueues"]).map(|_| true))?;
    Ok(kubeconfig)
}
