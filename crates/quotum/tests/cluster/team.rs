//! A namespace in which all work must be queued, its tenant, and a stand-in for its pods' kubelet.

use std::thread;

use anyhow::{Context, Result};
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, PATIENCE};
use crate::objects::*;
use crate::webhooks::kueue;

pub const QUEUE: &str = "kueue.x-k8s.io/queue-name";
pub const NODE: &str = "node";

pub type Scenario = (&'static str, fn(&Team) -> Result<()>);

pub struct Team<'a> {
    pub cluster: &'a Cluster,
    pub name: &'a str,
}

/// A cluster with Kubernetes' controllers, one Node and one flavor.
pub fn cluster_for_teams(settings: Value) -> Result<Fixture> {
    let fixture =
        Fixture::install(Options { controller_manager: true, scheduler: false }, settings)?;
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    fixture.apply(&object("v1", "Node", NODE, ready).to_string())?;
    Ok(fixture)
}

/// Plays each scenario in a namespace of its own, side by side.
pub fn play(cluster: &Cluster, scenarios: &[Scenario]) -> Result<()> {
    let class =
        object("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "high", json!({"value": 100}));
    cluster.apply(&format!("{}\n{class}", kueue("v1beta2", "ResourceFlavor", "gpu", json!({}))))?;
    thread::scope(|threads| {
        let start = |(name, scenario): &Scenario| {
            let (name, scenario) = (*name, *scenario);
            threads.spawn(move || scenario(&Team::new(cluster, name)?).context(name))
        };
        let all: Vec<_> = scenarios.iter().map(start).collect();
        all.into_iter().try_for_each(|it| it.join().expect("no panic"))
    })
}

pub fn pod(name: &str, gpus: u32) -> Value {
    object("v1", "Pod", name, template(gpus))
}

pub fn server(kind: &str, name: &str, replicas: u32, gpus: u32) -> Value {
    let own = json!({"metadata": {"labels": {"app": name}}, "spec": {"restartPolicy": "Always"}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": merged(template(gpus), own)});
    object("apps/v1", kind, name, json!({"metadata": {"labels": {QUEUE: "default"}}, "spec": spec}))
}

pub fn controller_reference(owner: &Value) -> Value {
    let (api_version, kind, uid) =
        (&owner["apiVersion"], &owner["kind"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": api_version, "kind": kind, "name": name(owner), "uid": uid, "controller": true}])
}

pub fn is_gated(pod: &Value) -> bool {
    !pod["spec"]["schedulingGates"].is_null()
}

pub fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

impl<'a> Team<'a> {
    /// A team whose queue has 8 GPUs and 8 cores.
    pub fn new(cluster: &'a Cluster, name: &'a str) -> Result<Self> {
        let resources = [(GPU, "8"), ("cpu", "8"), ("memory", "1Ti")];
        let quotas = resources.map(|(name, it)| json!({"name": name, "nominalQuota": it}));
        let group = json!({"coveredResources": resources.map(|it| it.0), "flavors": [{"name": "gpu", "resources": quotas}]});
        let spec = json!({"namespaceSelector": {}, "preemption": {"withinClusterQueue": "LowerPriority"}, "resourceGroups": [group]});
        let team = Self { cluster, name };
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"},
            "subjects": [{"kind": "User", "name": "tenant"}],
        });
        let objects = [
            object("v1", "Namespace", name, json!({})).to_string(),
            object("rbac.authorization.k8s.io/v1", "RoleBinding", "tenant", binding).to_string(),
            kueue("v1beta2", "ClusterQueue", name, spec),
            kueue("v1beta2", "LocalQueue", "default", json!({"clusterQueue": name})),
        ];
        team.admin(&["apply", "-f-"], &objects.join("\n"))?;
        wait_for("the namespace to be marked", PATIENCE, || {
            let trial = team.tenant(
                &["create", "--dry-run=server", "-ojson", "-f-"],
                &crate::bootstrap::unlabelled_job("trial", 1),
            )?;
            let namespace = cluster.kubectl(&["get", "namespace", name, "-ojson"])?;
            Ok(trial.contains(QUEUE) && namespace.contains("quotum.dev/queued-since"))
        })?;
        Ok(team)
    }

    pub fn admin(&self, args: &[&str], input: &str) -> Result<String> {
        self.cluster.admin().run_with_input(&[&["-n", self.name], args].concat(), input)
    }

    pub fn tenant(&self, args: &[&str], input: &str) -> Result<String> {
        self.admin(&[&["--as=tenant"], args].concat(), input)
    }

    /// Creates an object as the tenant, and returns it as it was stored.
    pub fn submit(&self, object: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.tenant(&["create", "-ojson", "-f-"], &object.to_string())?)?)
    }

    pub fn edit(&self, object: &str, patch: Value) -> Result<String> {
        self.tenant(&["patch", object, "--type=merge", "-p", &patch.to_string()], "")
    }

    pub fn get(&self, object: &str) -> Result<Value> {
        self.cluster.get_json(&["-n", self.name, object])
    }

    pub fn items(&self, kind: &str) -> Result<Vec<Value>> {
        items(self.cluster, &["-n", self.name, kind])
    }

    pub fn wait_for(
        &self,
        what: &str,
        kind: &str,
        test: impl Fn(&[Value]) -> bool,
    ) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        wait_for(what, PATIENCE, || {
            all = self.items(kind)?;
            Ok(test(&all))
        })?;
        Ok(all)
    }

    /// Waits until this many pods are released and this many are gated. Returns those that are released.
    pub fn expect_pods(&self, released: usize, gated: usize) -> Result<Vec<Value>> {
        let mut pods =
            self.wait_for(&format!("{released} released and {gated} gated pods"), "pods", |all| {
                (all.iter().filter(|it| is_gated(it)).count(), all.len())
                    == (gated, released + gated)
            })?;
        pods.retain(|it| !is_gated(it));
        Ok(pods)
    }

    /// Waits until the queue has reserved this much of each resource.
    pub fn expect_charge(&self, amounts: &[(&str, &str)]) -> Result<()> {
        let mut found = Value::Null;
        let waited = wait_for(&format!("a charge of {amounts:?}"), PATIENCE, || {
            let queue = self.get(&format!("clusterqueue/{}", self.name))?;
            found = queue["status"]["flavorsReservation"][0]["resources"].clone();
            let all = || found.as_array().into_iter().flatten();
            Ok(amounts
                .iter()
                .all(|(name, total)| all().any(|it| it["name"] == *name && it["total"] == *total)))
        });
        waited.with_context(|| found.to_string())
    }

    pub fn expect_event(&self, reason: &str, part_of_message: &str) -> Result<()> {
        let matches = |it: &Value| {
            it["reason"] == reason && it["message"].to_string().contains(part_of_message)
        };
        self.wait_for(&format!("an Event {reason}"), "events", |all| all.iter().any(matches))
            .map(drop)
    }

    /// Returns once admission has decided on all that it was told before.
    pub fn let_admission_decide(&self) -> Result<()> {
        self.submit(&job("probe", "none", 0))?;
        self.wait_for("the probe to be judged", "workloads", |all| {
            all.iter().any(|it| name(it).starts_with("job-probe-") && !it["status"].is_null())
        })?;
        self.tenant(&["delete", "job", "probe"], "").map(drop)
    }

    /// Plays the scheduler and the kubelet. From now on the pod has a grace period.
    pub fn start_on(&self, node: &str, pod: &Value) -> Result<()> {
        let binding = object("v1", "Binding", name(pod), json!({"target": {"name": node}}));
        self.admin(&["create", "-f-"], &binding.to_string())?;
        let ready = json!([{"type": "Ready", "status": "True"}]);
        self.set_status(pod, json!({"phase": "Running", "conditions": ready}))
    }

    pub fn set_status(&self, pod: &Value, status: Value) -> Result<()> {
        let patch = json!({"status": status}).to_string();
        self.admin(&["patch", "pod", name(pod), "--subresource=status", "-p", &patch], "").map(drop)
    }

    /// Plays the kubelet of a pod that has stopped.
    pub fn confirm_end(&self, pod: &Value) -> Result<()> {
        self.set_status(pod, json!({"phase": "Failed"}))?;
        self.admin(
            &["delete", "pod", name(pod), "--force", "--wait=false", "--ignore-not-found"],
            "",
        )
        .map(drop)
    }
}
