//! The API of pending workloads, through the API server.

use std::net::{Ipv4Addr, TcpStream};

use anyhow::Result;
use quotum_cluster::{Cluster, Options, free_port, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NAMESPACE, PATIENCE, Replica};
use crate::objects::*;
use crate::webhooks::kueue;

const ROOT: &str = "/apis/visibility.kueue.x-k8s.io";
const MAIN: &str = "v1beta2/clusterqueues/main/pendingworkloads";
const SIDE: &str = "v1beta2/namespaces/default/localqueues/side/pendingworkloads";

fn listening_on(port: u16) -> Value {
    json!({"visibilityServer": {"bindAddress": "127.0.0.1", "bindPort": port}})
}

fn get(cluster: &Cluster, path: &str, flags: &[&str]) -> Result<Value> {
    let path = format!("--raw={ROOT}/{path}");
    Ok(serde_json::from_str(&cluster.kubectl(&[&["get", &path], flags].concat())?)?)
}

/// Each job, with its positions in the ClusterQueue and in its LocalQueue.
fn line(cluster: &Cluster, path: &str, flags: &[&str]) -> Result<String> {
    let summary = get(cluster, path, flags)?;
    let items = summary["items"].as_array().into_iter().flatten().map(|it| {
        let job = it["metadata"]["ownerReferences"][0]["name"].as_str().unwrap_or_default();
        format!("{job}:{}/{}", it["positionInClusterQueue"], it["positionInLocalQueue"])
    });
    Ok(items.collect::<Vec<_>>().join(" "))
}

fn expect_line(cluster: &Cluster, path: &str, flags: &[&str], expected: &str) -> Result<()> {
    wait_for(expected, PATIENCE, || {
        let line = line(cluster, path, flags)?;
        anyhow::ensure!(line == expected, "it is {line}");
        Ok(true)
    })
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(answer: Result<T>, reason: &str) {
    let answer = format!("{answer:?}");
    assert!(answer.starts_with("Err") && answer.contains(reason), "{answer}");
}

/// One job runs. The last to wait is urgent, and the first asks for what no queue can give.
fn fill_the_queue(fixture: &Fixture) -> Result<()> {
    fixture.apply(&queue("main", 1, json!({})))?;
    fixture.apply(&kueue("v1beta2", "LocalQueue", "side", json!({"clusterQueue": "main"})))?;
    fixture.apply(&job("running", "main", 1).to_string())?;
    expect_started(fixture, &["running"])?;
    let (mut barred, mut urgent) = (job("barred", "side", 1), job("urgent", "main", 2));
    barred["spec"]["template"]["spec"]["resourceClaims"] =
        json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    urgent["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = json!("high");
    for job in [barred, job("first", "main", 1), job("second", "side", 1), urgent] {
        fixture.apply(&job.to_string())?;
        let name = job["metadata"]["name"].as_str().unwrap_or_default();
        wait_for("its Workload", PATIENCE, || workload_of(fixture, name).map(|_| true))?;
    }
    Ok(())
}

#[test]
fn the_line_is_shown_in_order_to_those_who_may_see_it() -> Result<()> {
    let port = free_port()?;
    let cluster = Cluster::start_for_external_names(Options::default())?;
    let mut fixture = Fixture::install_on(cluster, listening_on(port), &["--visibility"])?;
    let service = fixture.get_json(&["service", "quotum-visibility", "-n", NAMESPACE])?;
    assert_eq!(service["spec"]["externalName"], "localhost");
    let _leader = fixture.start_replica()?;
    fixture.cluster.start_controller_manager()?;
    fill_the_queue(&fixture)?;

    let whole = "urgent:0/0 first:1/1 second:2/0 barred:3/1";
    expect_line(&fixture, MAIN, &[], whole)?;
    expect_line(&fixture, &MAIN.replace("v1beta2", "v1beta1"), &[], whole)?;
    assert_eq!(line(&fixture, &format!("{MAIN}?offset=1&limit=2"), &[])?, "first:1/1 second:2/0");
    assert_eq!(line(&fixture, &format!("{SIDE}?offset=1"), &[])?, "barred:3/1");
    let (summary, workload) = (get(&fixture, MAIN, &[])?, workload_of(&fixture, "urgent")?);
    let urgent = &summary["items"][0];
    assert_eq!(summary["kind"], "PendingWorkloadsSummary");
    assert_eq!((&urgent["priority"], &urgent["localQueueName"]), (&json!(100), &json!("main")));
    for field in ["name", "namespace", "creationTimestamp", "ownerReferences"] {
        assert_eq!(urgent["metadata"][field], workload["metadata"][field]);
    }
    assert_refused(get(&fixture, &format!("{MAIN}?limit=-1"), &[]), "BadRequest");
    assert_refused(get(&fixture, &MAIN.replace("main", "absent"), &[]), "NotFound");

    // No namespace can be deleted unless discovery is whole.
    fixture.kubectl(&["create", "namespace", "brief"])?;
    let deleted = fixture.kubectl(&["delete", "namespace", "brief", "--timeout=120s"]);
    assert!(deleted.is_ok(), "{}", fixture.get_json(&["namespace", "brief"])?["status"]);

    assert_refused(get(&fixture, SIDE, &["--as=ada"]), "Forbidden");
    fixture.kubectl(&[
        "create",
        "rolebinding",
        "ada",
        "--clusterrole=kueue-batch-user-role",
        "--user=ada",
    ])?;
    fixture.kubectl(&[
        "create",
        "clusterrolebinding",
        "ops",
        "--clusterrole=kueue-batch-admin-role",
        "--group=ops",
    ])?;
    expect_line(&fixture, SIDE, &["--as=ada"], "second:2/0 barred:3/1")?;
    assert_refused(get(&fixture, MAIN, &["--as=ada"]), "Forbidden");
    expect_line(&fixture, MAIN, &["--as=bob", "--as-group=ops"], whole)?;

    // Straight to the port, neither an administrator's certificate nor a token is anybody.
    let server = format!("--server=https://127.0.0.1:{port}");
    let direct = ["get", &format!("--raw={ROOT}/{MAIN}"), &server, "--insecure-skip-tls-verify"];
    assert!(fixture.kubectl(&direct).is_err());
    let identity = fixture.kubeconfig_for(NAMESPACE, "quotum")?;
    assert_refused(fixture.admin().with_kubeconfig(&identity).run(&direct), "must be logged in");

    let other_port = free_port()?;
    let mut follower = Replica::spawn(fixture.folder(), &identity, &listening_on(other_port))?;
    follower.wait_until_ready()?;
    follower.wait_for_log("serving the visibility API", 1)?;
    let moved = json!({"spec": {"service": {"port": other_port}}}).to_string();
    fixture.kubectl(&["patch", "apiservice", "v1beta2.visibility.kueue.x-k8s.io", "-p", &moved])?;
    fixture.kubectl(&["delete", "job", "first"])?;
    expect_line(&fixture, MAIN, &[], "urgent:0/0 second:1/0 barred:2/1")?;
    assert!(!follower.process.log().contains("admitting"));

    let stop = json!({"spec": {"stopPolicy": "Hold"}}).to_string();
    fixture.kubectl(&["patch", "localqueue", "side", "--type=merge", "-p", &stop])?;
    expect_line(&fixture, MAIN, &[], "urgent:0/0")?;
    assert_refused(get(&fixture, SIDE, &[]), "NotFound");
    Ok(())
}

#[test]
fn no_port_is_bound_unless_the_api_is_registered() -> Result<()> {
    let port = free_port()?;
    let fixture = Fixture::install(Options::default(), listening_on(port))?;
    let replica = fixture.start_replica()?;
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err());
    assert!(!replica.process.log().contains("visibility"), "{}", replica.process.log());
    Ok(())
}
