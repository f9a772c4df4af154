//! Small clusters, by hand or at random.

use jiff::SignedDuration;
use quotum_answers::When;
use quotum_input::{Loaded, Scenario};
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::Explanation;
use serde_json::{Value, json};

pub const GPU: &str = "nvidia.com/gpu";
const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn kueue(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The resource groups of a queue with one flavor. `quota` has the nominalQuota and the limits.
pub fn groups(quota: Value) -> Value {
    json!([{"coveredResources": [GPU], "flavors": [{"name": "h100", "resources": [with(quota, json!({"name": GPU}))]}]}])
}

/// A ClusterQueue in the cohort `all` that reclaims its quota.
pub fn queue(name: &str, quota: Value) -> Value {
    let preemption = json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"});
    kueue(
        "ClusterQueue",
        name,
        json!({"cohortName": "all", "namespaceSelector": {}, "preemption": preemption, "resourceGroups": groups(quota)}),
    )
}

pub fn job(name: &str, queue: &str, pods: u32, gpus: u32) -> Value {
    let container = json!({"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    let metadata = json!({"name": name, "labels": {"kueue.x-k8s.io/queue-name": queue}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"parallelism": pods, "completions": pods, "template": template}})
}

pub fn timed(object: Value, key: &str, seconds: i64) -> Value {
    with(
        object,
        json!({"metadata": {"annotations": {format!("quotum.dev/{key}"): format!("{seconds}s")}}}),
    )
}

pub fn at_priority(job: Value, priority: i64) -> Value {
    with(
        job,
        json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": format!("p{priority}")}}}),
    )
}

/// The objects, with the flavor, four priority classes and a LocalQueue for each ClusterQueue.
pub fn complete(objects: &[Value]) -> Vec<Value> {
    let classes = (0..4).map(|it| json!({"apiVersion": KUEUE, "kind": "WorkloadPriorityClass", "metadata": {"name": format!("p{it}")}, "value": it}));
    let queues = objects
        .iter()
        .filter(|it| it["kind"] == "ClusterQueue")
        .filter_map(|it| it["metadata"]["name"].as_str());
    let locals = queues.map(|it| kueue("LocalQueue", it, json!({"clusterQueue": it})));
    classes
        .chain([kueue("ResourceFlavor", "h100", json!({}))])
        .chain(locals)
        .chain(objects.iter().cloned())
        .collect()
}

/// Loads the objects from a file with one on each line.
pub fn read(objects: &[Value]) -> Loaded {
    quotum_input::load_text(
        &[("in.json", &objects.iter().map(|it| format!("{it}\n")).collect::<String>())],
        &[],
    )
}

pub fn load(objects: &[Value], change: &[Value]) -> Scenario {
    let Loaded { mut scenario, diagnostics } = read(&[complete(objects), change.to_vec()].concat());
    assert_eq!(diagnostics.error_count(), 0, "{}", diagnostics.render(false));
    scenario.change = scenario.manifests.split_off(scenario.manifests.len() - change.len());
    scenario
}

pub fn at(second: i64) -> When {
    When { start: None, until: Some(SignedDuration::from_secs(second)) }
}

pub fn simulated(objects: &[Value], second: i64) -> SimulatedCluster {
    at(second).reach(load(objects, &[])).expect("it settles")
}

pub fn explained(objects: &[Value], second: i64, name: &str) -> Explanation {
    quotum_answers::explain(simulated(objects, second), &Name::new("default", name))
        .expect("an answer")
}

/// The second at which questions are asked. Every job has been submitted by then, and none starts or ends in that
/// second.
pub const MOMENT: i64 = 105;

/// Queues of one cohort, and jobs named `j0` to `j11` whose run times are known.
pub fn random(rng: &mut fastrand::Rng) -> Vec<Value> {
    let names = &["a", "b", "c"][..rng.usize(1..=3)];
    let mut objects: Vec<_> = names.iter().map(|it| random_queue(it, rng)).collect();
    objects.extend((0..12).map(|index| {
        let job = job(
            &format!("j{index}"),
            names[rng.usize(..names.len())],
            rng.u32(1..=3),
            rng.u32(1..=3),
        );
        let job = timed(
            timed(at_priority(job, rng.i64(0..3)), "at", 10 * rng.i64(0..10)),
            "runs-for",
            10 * rng.i64(1..40),
        );
        timed(job, "stops-in", 0)
    }));
    objects
}

pub fn random_queue(name: &str, rng: &mut fastrand::Rng) -> Value {
    let queue = queue(
        name,
        json!({"nominalQuota": rng.u32(0..8), "borrowingLimit": rng.bool().then(|| rng.u32(0..6))}),
    );
    let preemption = json!({"withinClusterQueue": rng.choice(["Never", "LowerPriority"]), "reclaimWithinCohort": rng.choice(["Never", "Any"])});
    with(
        queue,
        json!({"spec": {"preemption": preemption, "queueingStrategy": rng.choice(["StrictFIFO", "BestEffortFIFO", "BestEffortFIFO"])}}),
    )
}
