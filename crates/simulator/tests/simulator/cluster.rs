//! A short way to write a scenario and to look at what came of it.

use jiff::SignedDuration;
use quotum_answers::UsageQuestion;
use quotum_api::kueue::TopologyAssignment;
use quotum_input::Scenario;
use quotum_ledger::{Millis, Periods, Records};
use quotum_simulator::SimulatedCluster;
use quotum_views::{JobRow, Summary, Usage};
use serde_json::{Value, json};

pub const GPU: &str = "nvidia.com/gpu";

#[derive(Clone)]
pub struct Doc(pub Value);

pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Doc {
    Doc(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})).with(rest)
}

pub fn kueue(kind: &str, name: &str, spec: Value) -> Doc {
    object("kueue.x-k8s.io/v1beta2", kind, name, json!({"spec": spec}))
}

pub fn configuration(fields: Value) -> Doc {
    Doc(json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}))
        .with(fields)
}

pub fn fair_sharing() -> Doc {
    let strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"];
    configuration(json!({"fairSharing": {"preemptionStrategies": strategies}}))
}

/// A ClusterQueue in the cohort `all`, with a LocalQueue of the same name.
pub fn queue(name: &str, gpus: i64) -> Doc {
    kueue("ClusterQueue", name, json!({"cohortName": "all", "namespaceSelector": {}}))
        .quota(&[(GPU, json!(gpus))])
}

/// A Job of one pod.
pub fn job(name: &str, queue: &str, gpus: i64) -> Doc {
    let labels = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": queue}}});
    object("batch/v1", "Job", name, labels).requests(json!({GPU: gpus}))
}

pub fn pod_spec(requests: Value) -> Value {
    let container = json!({"name": "main", "image": "train", "resources": {"requests": requests}});
    json!({"restartPolicy": "Never", "containers": [container]})
}

impl Doc {
    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0, &patch);
        self
    }

    pub fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    pub fn pod(self, patch: Value) -> Self {
        self.spec(json!({"template": {"spec": patch}}))
    }

    pub fn requests(self, requests: Value) -> Self {
        self.pod(pod_spec(requests))
    }

    pub fn quota(self, quotas: &[(&str, Value)]) -> Self {
        let (names, resources): (Vec<&str>, Vec<_>) = quotas
            .iter()
            .map(|(name, it)| (*name, json!({"name": name, "nominalQuota": it})))
            .unzip();
        let flavors = json!([{"name": "h100", "resources": resources}]);
        self.spec(json!({"resourceGroups": [{"coveredResources": names, "flavors": flavors}]}))
    }

    pub fn reclaiming(self) -> Self {
        self.spec(json!({"preemption": {"reclaimWithinCohort": "Any"}}))
    }

    pub fn preempting(self) -> Self {
        self.spec(json!({"preemption": {"withinClusterQueue": "LowerPriority"}}))
    }

    pub fn high(self) -> Self {
        self.with(json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "high"}}}))
    }

    pub fn annotated(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn timed(self, key: &str, seconds: i64) -> Self {
        self.annotated(&format!("quotum.dev/{key}"), &format!("{seconds}s"))
    }

    pub fn at(self, seconds: i64) -> Self {
        self.timed("at", seconds)
    }

    pub fn deleted_at(self, seconds: i64) -> Self {
        self.timed("delete-at", seconds)
    }

    pub fn runs_for(self, seconds: i64) -> Self {
        self.timed("runs-for", seconds)
    }

    pub fn checkpoint_every(self, seconds: i64) -> Self {
        self.timed("checkpoint-every", seconds)
    }

    pub fn stops_in(self, seconds: i64) -> Self {
        self.timed("stops-in", seconds)
    }
}

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|it| it["type"] == type_).unwrap_or(&Value::Null)
}

/// The reason of a condition of a job's Workload.
pub fn reason(cluster: &Cluster, job: &str, type_: &str) -> Value {
    condition(&cluster.get("Workload", job), type_)["reason"].clone()
}

pub fn is_running(workload: &Value) -> bool {
    let is = |type_| condition(workload, type_)["status"] == "True";
    is("Admitted") && !is("Evicted") && !is("Finished")
}

/// The domains of a pod set assignment, in order, with the levels joined by slashes.
pub fn domains(pod_set: &Value) -> Vec<(String, i32)> {
    let written =
        serde_json::from_value::<TopologyAssignment>(pod_set["topologyAssignment"].clone());
    written.iter().flat_map(|it| it.domains()).map(|it| (it.values.join("/"), it.count)).collect()
}

pub struct Cluster(SimulatedCluster);

impl Cluster {
    pub fn of(scenario: Scenario) -> Self {
        Self(SimulatedCluster::new(scenario, None).with_ledger())
    }

    pub fn new(docs: impl IntoIterator<Item = Doc>) -> Self {
        Self::with_trace(docs, &[])
    }

    pub fn with_trace(docs: impl IntoIterator<Item = Doc>, traces: &[(&str, &str)]) -> Self {
        let mut all = vec![
            kueue("ResourceFlavor", "h100", json!({})),
            object(
                "kueue.x-k8s.io/v1beta2",
                "WorkloadPriorityClass",
                "high",
                json!({"value": 100}),
            ),
        ];
        for doc in docs {
            if let Some(name) =
                doc.0["metadata"]["name"].as_str().filter(|_| doc.0["kind"] == "ClusterQueue")
            {
                all.push(kueue("LocalQueue", name, json!({"clusterQueue": name})));
            }
            all.push(doc);
        }
        Self::load(all.into_iter().map(|doc| doc.0).collect(), traces)
    }

    pub fn load(items: Vec<Value>, traces: &[(&str, &str)]) -> Self {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        let loaded = quotum_input::load_text(&[("test.json", &format!("{list:#}"))], traces);
        assert_eq!(loaded.diagnostics.error_count(), 0, "{}", loaded.diagnostics.render(false));
        Self::of(loaded.scenario)
    }

    /// The cluster with a ledger whose pages end at the bounds of a question. It must not have run yet.
    pub fn bounded_by(self, question: &UsageQuestion) -> Self {
        let bounds = [question.from, question.to].map(|it| it.map(Millis::of));
        let periods = Periods { bounds, ..Periods::new(self.0.control().configuration()) };
        Self(self.0.with_ledger_of(periods, Records::default()))
    }

    /// A snapshot of a cluster that keeps no ledger.
    pub fn without_ledger(&self) -> Self {
        let mut dump = self.0.objects();
        dump["items"].as_array_mut().expect("a list").retain(|it| it["kind"] != "ConfigMap");
        Self::load(vec![dump], &[])
    }

    pub fn dump(&self) -> Value {
        self.0.objects()
    }

    pub fn warnings(&self) -> Vec<String> {
        quotum_answers::run_warnings(&self.0).collect()
    }

    /// A new controller that knows only the objects, with time counting from 0 again.
    pub fn restart(&self, more: impl IntoIterator<Item = Doc>) -> Self {
        let mut dump = self.0.objects();
        dump["items"].as_array_mut().expect("a list").reverse();
        Self::load([dump].into_iter().chain(more.into_iter().map(|doc| doc.0)).collect(), &[])
    }

    /// A run of what `--objects` prints now, and of more objects.
    pub fn resume(&self, more: impl IntoIterator<Item = Doc>) -> Self {
        Self::load(more.into_iter().map(|doc| doc.0).chain([self.0.objects()]).collect(), &[])
    }

    pub fn at(&mut self, second: i64) -> &Self {
        self.0.run(Some(SignedDuration::from_secs(second))).expect("it settles");
        self
    }

    pub fn summary(&mut self) -> Summary {
        self.0.run(None).expect("it settles");
        quotum_answers::summary(&mut self.0)
    }

    pub fn job_rows(&mut self) -> Vec<JobRow> {
        quotum_answers::job_rows(&mut self.0).collect()
    }

    pub fn caveats(&self) -> String {
        quotum_answers::caveats(&self.0).join(" ")
    }

    pub fn usage_of(&self, question: &UsageQuestion) -> Usage {
        quotum_answers::usage(&self.0, question).view
    }

    pub fn unknown_of_usage(&self) -> String {
        quotum_answers::usage(&self.0, &UsageQuestion::default()).unknown.join(" ")
    }

    pub fn objects(&self) -> Vec<Value> {
        serde_json::from_value(self.0.objects()["items"].take()).expect("a list")
    }

    /// The object with this kind and name, or null if there is none.
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.objects()
            .into_iter()
            .find(|it| it["kind"] == kind && job_name(it) == name)
            .unwrap_or_default()
    }

    pub fn running(&self) -> Vec<String> {
        let mut running = self.objects();
        running.retain(is_running);
        running.sort_by_key(|it| it["metadata"]["name"].to_string());
        running.iter().map(|it| job_name(it).to_owned()).collect()
    }

    /// The jobs that have a reserved start with a time, and the seconds until then.
    pub fn promised(&self) -> Vec<(String, i64)> {
        let starts = quotum_answers::status(&self.0, None).outlook.reserved_starts.into_iter();
        let dated = starts.filter_map(|it| {
            let wait = self.0.now().duration_until(it.starts_by?.parse().expect("a time"));
            Some((it.job.trim_start_matches("default/").into(), wait.as_secs()))
        });
        dated.collect()
    }

    pub fn has_stopping_victim(&self) -> bool {
        let is = |workload: &Value, type_| condition(workload, type_)["status"] == "True";
        self.objects().iter().any(|it| is(it, "Evicted") && is(it, "QuotaReserved"))
    }

    pub fn evictions(&self, job: &str) -> i64 {
        self.get("Workload", job)["status"]["schedulingStats"]["evictions"][0]["count"]
            .as_i64()
            .unwrap_or(0)
    }

    pub fn pending_message(&self, job: &str) -> String {
        let workload = self.get("Workload", job);
        condition(&workload, "QuotaReserved")["message"].as_str().unwrap_or_default().into()
    }

    pub fn usage(&self, job: &str) -> Value {
        self.get("Workload", job)["status"]["admission"]["podSetAssignments"][0]["resourceUsage"]
            .clone()
    }
}

/// An object's name. A Job's Workload goes by the Job's name.
fn job_name(object: &Value) -> &str {
    let meta = &object["metadata"];
    meta["ownerReferences"][0]["name"].as_str().or(meta["name"].as_str()).unwrap_or_default()
}
