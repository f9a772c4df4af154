//! Lists and watches that are throttled, fall silent or find nothing.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use quotum_cluster::{Fault, Options, Proxy, Request, Rule, wait_for};
use serde_json::json;

use super::*;
use crate::bootstrap::schemaless_crd;
use crate::fixture::{Fixture, Replica};

#[test]
fn admission_outlasts_faults_of_its_lists_and_watches() -> Result<()> {
    let settings = json!({"integrations": {"frameworks": ["batch/job", "kubeflow.org/tfjob"]}});
    let fixture = Fixture::install(Options::default(), settings)?;
    fixture.apply(&schemaless_crd("kubeflow.org", "v1", "TFJob", "Namespaced"))?;
    let proxy = fixture.proxy()?;
    let replica = lists_get_past_throttled_and_slow_pages(&fixture, &proxy)?;
    commands::a_throttled_page_is_asked_for_again(&fixture)?;
    commands::proxies_are_chosen_as_kubectl_chooses_them(&fixture, &proxy)?;
    only_a_crd_that_is_gone_frees_its_jobs_quota(&fixture, &proxy, &replica)?;
    silent_watches_are_replaced(&fixture, &proxy, &replica)
}

/// Answers 429 to the first request for a later page of LimitRanges.
pub fn throttle_second_page(proxy: &Proxy) -> Rule {
    let is_spent = AtomicBool::new(false);
    proxy.inject(Fault::Throttle(1), move |it| {
        is_later_page(it) && !is_spent.swap(true, Ordering::Relaxed)
    })
}

/// Checks that the request that was throttled was the next to be sent again.
pub fn expect_list_to_have_resumed(proxy: &Proxy) {
    let pages = proxy.requests(|it| it.reads("limitranges") && !it.is_watch());
    let throttled = pages.iter().position(is_later_page).expect("a second page");
    assert_eq!(pages[throttled + 1].query, pages[throttled].query);
}

fn is_later_page(request: &Request) -> bool {
    request.reads("limitranges") && request.parameter("continue").is_some()
}

fn lists_get_past_throttled_and_slow_pages(fixture: &Fixture, proxy: &Proxy) -> Result<Replica> {
    let in_system = json!({"metadata": {"namespace": "kube-system"}, "spec": {"limits": []}});
    let range = |number| object("v1", "LimitRange", &format!("r{number}"), in_system.clone());
    create(fixture, (0..501).map(range))?;
    let _throttle = throttle_second_page(proxy);
    let is_full_page = |it: &Request| it.reads("pods") && it.parameter("limit") == Some("500");
    let _too_large = proxy.inject(Fault::Silence, is_full_page);
    let replica = fixture.start_replica_behind(proxy, &[])?;
    expect_list_to_have_resumed(proxy);
    Ok(replica)
}

fn only_a_crd_that_is_gone_frees_its_jobs_quota(
    fixture: &Fixture,
    proxy: &Proxy,
    replica: &Replica,
) -> Result<()> {
    add_queue(fixture, "kinds")?;
    let workers = json!({"Worker": {"replicas": 1, "template": template(8)}});
    let rest = json!({
        "metadata": {"labels": {"kueue.x-k8s.io/queue-name": "kinds"}},
        "spec": {"tfReplicaSpecs": workers},
    });
    create(fixture, [object("kubeflow.org/v1", "TFJob", "first", rest)])?;
    let is_admitted = || Ok(is_true(&workload_of(fixture, "first")?, "Admitted"));
    wait_for("the TFJob to be admitted", PATIENCE, is_admitted)?;
    create(fixture, [job("next", "kinds", 8)])?;

    // The kinds are still there, so the 404s count as failures, and nothing is forgotten.
    let is_hidden = |it: &Request| it.reads("tfjobs") || it.reads("clusterqueues");
    let not_found = proxy.inject(Fault::Status(404), is_hidden);
    proxy.cut(is_hidden);
    replica.wait_for_log("does not find tfjobs, but its discovery lists them", 1)?;
    replica.wait_for_log("does not find clusterqueues, but its discovery lists them", 1)?;
    add_local_queue(fixture, "other", "kinds")?;
    create(fixture, [job("small", "other", 0)])?;
    expect_start(fixture, "small")?;
    assert!(is_admitted()? && !is_started(fixture, "next")?);

    let down = proxy.inject(Fault::Status(503), |it| it.reads("tfjobs"));
    drop(not_found);
    fixture.kubectl(&["delete", "crd", "tfjobs.kubeflow.org"])?;
    drop(down);
    // This plays the garbage collector. The Workload's finalizer stays while its job is known.
    let workload = workload_of(fixture, "first")?;
    fixture.kubectl(&["delete", "workload", name(&workload), "--wait=false"])?;
    expect_start(fixture, "next")
}

fn add_local_queue(fixture: &Fixture, name: &str, cluster_queue: &str) -> Result<()> {
    let spec = json!({"spec": {"clusterQueue": cluster_queue}});
    create(fixture, [object("kueue.x-k8s.io/v1beta2", "LocalQueue", name, spec)])
}

/// The watches of the other reconcilers and of the webhooks fall silent too.
fn silent_watches_are_replaced(fixture: &Fixture, proxy: &Proxy, replica: &Replica) -> Result<()> {
    add_queue(fixture, "silent")?;
    let resources = ["jobs", "sgpuinventories", "secrets", "mutatingwebhookconfigurations"];
    let watches = |resource| proxy.requests(|it| it.is_watch() && it.reads(resource)).len();
    assert!(proxy.silence(Request::is_watch) > resources.len());
    let before = resources.map(watches);
    run_job(fixture, "unheard", "silent")?;
    replica.wait_for_log("the connection has fallen silent", 1)?;
    wait_for("every watch to be replaced", PATIENCE, || {
        Ok(resources.into_iter().zip(before).all(|(resource, before)| watches(resource) > before))
    })
}
