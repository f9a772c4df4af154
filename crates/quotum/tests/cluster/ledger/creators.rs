//! Who is recorded as the creator of a job, whatever a tenant writes.

use anyhow::Result;
use quotum_api::annotations::CREATED_BY;
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, PATIENCE};
use crate::objects::*;
use crate::team::{QUEUE, controller_reference, pod, server};

const ANN: &str = "ann@example.com";
const BOB: &str = "bob";
const OWN_ACCOUNT: &str = "system:serviceaccount:default:runner";
const OPERATOR: &str = "system:serviceaccount:operators:jobset";
const REFUSED: &str = "failed calling webhook \"given-creator.quotum.dev\"";

#[derive(Clone, Copy)]
struct User<'a>(&'a Cluster, &'a str);

impl User<'_> {
    fn run(self, args: &[&str], input: &Value) -> Result<String> {
        let args = [&["--as", self.1, "-ojson"], args].concat();
        self.0.admin().run_with_input(&args, &input.to_string())
    }

    /// Sends an object, and returns it as it was stored.
    fn send(self, args: &[&str], object: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&[args, &["-f-"]].concat(), object)?)?)
    }

    fn create(self, object: &Value) -> Result<Value> {
        self.send(&["create"], object)
    }

    /// Sets the annotation, or with a null removes it, and returns the one that was stored.
    fn name_creator(self, target: &[&str], creator: Value) -> Result<Value> {
        let patch = by(creator, json!({})).to_string();
        let args = [&["patch", "--type=merge", "-p", &patch], target].concat();
        Ok(creator_of(&serde_json::from_str(&self.run(&args, &Value::Null)?)?))
    }
}

fn by(creator: impl Into<Value>, mut object: Value) -> Value {
    object["metadata"]["annotations"][CREATED_BY] = creator.into();
    object
}

fn owned(owner: &Value, mut object: Value) -> Value {
    object["metadata"]["ownerReferences"] = controller_reference(owner);
    object
}

fn creator_of(object: &Value) -> Value {
    object["metadata"]["annotations"][CREATED_BY].clone()
}

fn unqueued(object: Value) -> Value {
    merged(object, json!({"metadata": {"labels": {QUEUE: null}}}))
}

fn plain_job(name: &str) -> Value {
    unqueued(job(name, "", 1))
}

fn wait_for_pods(cluster: &Cluster, selector: &str, count: usize) -> Result<Vec<Value>> {
    let mut pods = Vec::new();
    wait_for(&format!("{count} pods with {selector}"), PATIENCE, || {
        pods = items(cluster, &["pods", "-l", selector])?;
        Ok(pods.len() == count)
    })?;
    Ok(pods)
}

/// How often the API server has called the two webhooks.
fn calls(cluster: &Cluster) -> Result<u64> {
    let metrics = cluster.kubectl(&["get", "--raw=/metrics"])?;
    let series = metrics.lines().filter(|it| {
        it.starts_with("apiserver_admission_webhook_request_total") && it.contains("-creator.")
    });
    series.map(|it| Ok(it.rsplit(' ').next().unwrap_or_default().parse::<u64>()?)).sum()
}

#[test]
fn a_tenant_cannot_forge_the_creator() -> Result<()> {
    let options = Options { controller_manager: true, scheduler: false };
    let cluster = Fixture::install(options, json!({}))?;
    let mut replica = cluster.start_replica()?;
    // The right to statuses is more than `edit` gives, and must not help either.
    let statuses =
        "--resource=pods/status,jobs.batch/status,cronjobs.batch/status,deployments.apps/status";
    cluster.kubectl(&["create", "role", "statuses", "--verb=get,patch", statuses])?;
    let users = [ANN, BOB, OWN_ACCOUNT, OPERATOR].map(|it| format!("--user={it}"));
    for (name, role) in [("edit", "--clusterrole=edit"), ("statuses", "--role=statuses")] {
        let users = users.iter().map(String::as_str);
        cluster.kubectl(
            &["create", "rolebinding", name, role].into_iter().chain(users).collect::<Vec<_>>(),
        )?;
    }
    wait_for("the role edit to be filled", PATIENCE, || {
        User(&cluster, ANN).send(&["create", "--dry-run=server"], &plain_job("trial")).map(|_| true)
    })?;

    each_kind_keeps_its_creator(&cluster)?;
    a_copy_is_of_whoever_makes_it(&cluster)?;
    a_template_or_an_owner_names_nobody_else(&cluster)?;
    applying_leaves_a_queued_job_admitted(&cluster)?;
    replica.process.kill();
    an_outage_refuses_only_a_new_value(&cluster)
}

fn each_kind_keeps_its_creator(cluster: &Cluster) -> Result<()> {
    let (ann, bob) = (User(cluster, ANN), User(cluster, BOB));
    let nightly =
        json!({"schedule": "0 0 * * *", "jobTemplate": {"spec": {"template": template(1)}}});
    for (target, object) in [
        ("pod/a", pod("a", 1)),
        ("job/a", plain_job("a")),
        ("cronjob/a", object("batch/v1", "CronJob", "a", json!({"spec": nightly}))),
        ("deployment/a", unqueued(server("Deployment", "a", 1, 1))),
    ] {
        assert_eq!(
            creator_of(&ann.send(&["create", "--dry-run=server"], &object)?),
            ANN,
            "{target}"
        );
        assert_eq!(creator_of(&ann.create(&by(BOB, object))?), ANN, "{target}");
        for target in [&[target][..], &[target, "--subresource=status"]] {
            for value in [json!(BOB), Value::Null] {
                assert_eq!(bob.name_creator(target, value)?, ANN, "{target:?}");
            }
        }
    }
    let wipe = r#"[{"op": "remove", "path": "/metadata/annotations"}]"#;
    assert!(bob.run(&["patch", "pod/a", "--type=json", "-p", wipe], &Value::Null)?.contains(ANN));

    let binding = object("v1", "Binding", "a", json!({"target": {"name": "node"}}));
    cluster.admin().run_with_input(&["create", "-f-"], &by(BOB, binding).to_string())?;
    let bound = cluster.get_json(&["pod/a"])?;
    assert_eq!([&creator_of(&bound), &bound["spec"]["nodeName"]], [ANN, "node"]);
    Ok(())
}

fn a_copy_is_of_whoever_makes_it(cluster: &Cluster) -> Result<()> {
    let fresh = json!({"metadata": {"name": "copy", "uid": null, "resourceVersion": null}});
    let copy = merged(cluster.get_json(&["pod/a"])?, fresh);
    assert_eq!(creator_of(&User(cluster, BOB).create(&copy)?), BOB);
    let run_now =
        User(cluster, BOB).run(&["create", "job", "now", "--from=cronjob/a"], &Value::Null)?;
    assert_eq!(creator_of(&serde_json::from_str(&run_now)?), BOB);
    Ok(())
}

fn a_template_or_an_owner_names_nobody_else(cluster: &Cluster) -> Result<()> {
    let forged = json!({"spec": {"template": by(ANN, json!({}))}});
    User(cluster, BOB).create(&merged(plain_job("forged"), forged))?;
    let pods = wait_for_pods(cluster, "job-name=forged", 1)?;
    assert_eq!(creator_of(&pods[0]), Value::Null);
    let target = format!("pod/{}", name(&pods[0]));
    assert_eq!(User(cluster, BOB).name_creator(&[&target], json!(ANN))?, Value::Null);

    let anns = cluster.get_json(&["job/a"])?;
    for (user, expected) in
        [(BOB, json!(BOB)), (OWN_ACCOUNT, json!(OWN_ACCOUNT)), (OPERATOR, Value::Null)]
    {
        for child in [pod("child", 1), by(ANN, pod("child", 1)), plain_job("child")] {
            let stored =
                User(cluster, user).send(&["create", "--dry-run=server"], &owned(&anns, child))?;
            assert_eq!(creator_of(&stored), expected, "{user}");
        }
    }
    assert_eq!(creator_of(&User(cluster, OPERATOR).create(&pod("unowned", 1))?), OPERATOR);

    wait_for_pods(cluster, "job-name=now", 1)?;
    let before = calls(cluster)?;
    cluster.kubectl(&["scale", "deployment/a", "--replicas=5"])?;
    let pods = wait_for_pods(cluster, "app=a", 5)?;
    assert!(pods.iter().all(|it| creator_of(it).is_null()));
    assert!(before > 0 && calls(cluster)? == before, "a controller's pods cost a call");
    Ok(())
}

fn applying_leaves_a_queued_job_admitted(cluster: &Cluster) -> Result<()> {
    let (ann, bob) = (User(cluster, ANN), User(cluster, BOB));
    cluster.apply(&queue("main", 2, json!({})))?;
    let queued = job("queued", "main", 1);
    assert_eq!(creator_of(&ann.send(&["apply", "--server-side"], &queued)?), ANN);
    let lone =
        ann.create(&merged(pod("lone", 1), json!({"metadata": {"labels": {QUEUE: "main"}}})))?;
    assert_eq!(creator_of(&lone), ANN);
    wait_for_pods(cluster, "job-name=queued", 1)?;
    wait_for("the pod to start", PATIENCE, || {
        Ok(cluster.get_json(&["pod/lone"])?["spec"]["schedulingGates"].is_null())
    })?;
    let before = workload_of(cluster, "queued")?;

    for apply in [&["apply", "--server-side"][..], &["apply"]] {
        for object in [by(BOB, queued.clone()), queued.clone()] {
            let args = [apply, &["--force-conflicts"][..apply.len() - 1]].concat();
            assert_eq!(creator_of(&bob.send(&args, &object)?), ANN, "{args:?}");
        }
    }
    for target in ["job/queued", "pod/lone"] {
        let without =
            json!({"metadata": {"resourceVersion": null, "annotations": {CREATED_BY: null}}});
        let replaced = bob.send(&["replace"], &merged(cluster.get_json(&[target])?, without))?;
        assert_eq!(creator_of(&replaced), ANN, "{target}");
    }
    cluster.apply(&job("later", "main", 1).to_string())?;
    expect_pending(cluster, "later", "insufficient unused quota")?;
    let after = workload_of(cluster, "queued")?;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(condition(&after, "Admitted"), condition(&before, "Admitted"));
    Ok(())
}

fn an_outage_refuses_only_a_new_value(cluster: &Cluster) -> Result<()> {
    let bob = User(cluster, BOB);
    let assert_refused = |result: Result<Value>| {
        let said = refusal(result.map(|it| it.to_string()));
        assert!(said.contains(REFUSED), "{said}");
    };
    assert_refused(bob.create(&by(ANN, plain_job("down"))));
    assert_refused(bob.create(&by("", pod("down", 1))));
    assert_eq!(creator_of(&bob.create(&plain_job("down"))?), Value::Null);
    wait_for_pods(cluster, "job-name=down", 1)?;
    assert_refused(bob.name_creator(&["job/down"], json!(ANN)));
    assert_refused(bob.name_creator(&["job/down", "--subresource=status"], json!(ANN)));
    assert_refused(bob.name_creator(&["job/a"], json!(BOB)));

    let labelled = bob.run(&["label", "job/a", "note=edited"], &Value::Null)?;
    assert!(labelled.contains(ANN) && labelled.contains("edited"), "{labelled}");
    assert_eq!(bob.name_creator(&["job/a"], Value::Null)?, Value::Null);
    assert_refused(bob.name_creator(&["job/a"], json!(BOB)));
    Ok(())
}
