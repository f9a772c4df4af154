//! Small clusters, by hand or at random.

use jiff::SignedDuration;
use quotum_answers::When;
use quotum_input::{Loaded, Scenario};
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use quotum_views::{Edit, Explanation};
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

pub const HOST: &str = "kubernetes.io/hostname";

pub fn node(name: &str, gpus: u32) -> Value {
    let status = json!({"capacity": {GPU: gpus}, "allocatable": {GPU: gpus}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"pool": "h100"}}, "status": status})
}

pub fn cordoned(node: Value) -> Value {
    with(node, json!({"spec": {"unschedulable": true}}))
}

pub fn with_working_gpus(node: Value, gpus: u32) -> Value {
    with(node, json!({"status": {"allocatable": {GPU: gpus}}}))
}

/// The objects that give the flavor a topology of hosts.
pub fn topology() -> [Value; 2] {
    let flavor = json!({"topologyName": "hosts", "nodeLabels": {"pool": "h100"}});
    [
        kueue("Topology", "hosts", json!({"levels": [{"nodeLabel": HOST}]})),
        kueue("ResourceFlavor", "h100", flavor),
    ]
}

/// The same Node after some mishap.
pub fn random_outage(node: Value, rng: &mut fastrand::Rng) -> Value {
    match rng.u32(..3) {
        0 => cordoned(node),
        1 => with_working_gpus(node, rng.u32(0..3)),
        _ => with(node, json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})),
    }
}

/// A [`random`] cluster on Nodes named `n0` and up, of which some fail. Odd seeds have a topology.
pub fn random_on_nodes(seed: u64) -> (Vec<Value>, fastrand::Rng) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut objects = Vec::from_iter(topology().into_iter().filter(|_| seed % 2 == 1));
    for index in 0..rng.u32(2..=4) {
        let node = node(&format!("n{index}"), rng.u32(3..=5));
        objects.push(node.clone());
        if rng.u32(..3) == 0 {
            objects.push(timed(random_outage(node, &mut rng), "at", 10 * rng.i64(0..10) + 3));
        }
    }
    objects.extend(random(&mut rng));
    (objects, rng)
}

/// The seeds of a property test. `ANSWER_SEEDS=5000` plays more.
pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("ANSWER_SEEDS").map_or(40, |it| it.parse().expect("a number"))
}

/// The latest version of an object.
pub fn latest<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    objects
        .iter()
        .rfind(|it| it["kind"] == kind && it["metadata"]["name"] == name)
        .expect("it exists")
}

/// An object as it is with an edit of a remedy made.
pub fn edited(old: &Value, edit: &Edit) -> Value {
    let (old, to) = (old.clone(), edit.to.as_deref().expect("a new value"));
    let number = || to.parse::<u32>().expect("a number");
    match &*edit.field {
        "priority" => with(
            old,
            json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": edit.priority_class}}}),
        ),
        "pods" => with(old, json!({"spec": {"parallelism": number()}})),
        "unschedulable" => with(old, json!({"spec": null})),
        "ready" => with(old, json!({"status": {"conditions": null}})),
        "allocatable" => with_working_gpus(old, number()),
        "stopPolicy" => with(old, json!({"spec": {"stopPolicy": to}})),
        "preemption.reclaimWithinCohort" => {
            with(old, json!({"spec": {"preemption": {"reclaimWithinCohort": to}}}))
        }
        field => {
            let quota = old["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0].clone();
            with(old, json!({"spec": {"resourceGroups": groups(with(quota, json!({field: to})))}}))
        }
    }
}

/// The objects, and then the edits applied at a second.
pub fn with_edits(objects: &[Value], edits: &[Edit], second: i64) -> Vec<Value> {
    let mut all = objects.to_vec();
    for edit in edits {
        let old = latest(&all, &edit.kind, edit.name.trim_start_matches("default/"));
        all.push(timed(edited(old, edit), "at", second));
    }
    all
}

/// Loads the objects and a job log in CSV.
pub fn with_log(objects: &[Value], change: &[Value], csv: &str) -> Scenario {
    let text = complete(objects).iter().map(|it| format!("{it}\n")).collect::<String>();
    let Loaded { scenario, diagnostics } =
        quotum_input::load_text(&[("in.json", &text)], &[("jobs.csv", csv)]);
    assert_eq!(diagnostics.error_count(), 0, "{}", diagnostics.render(false));
    Scenario { trace: scenario.trace, ..load(objects, change) }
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
