//! Random clusters and jobs. Each seed switches some features on and leaves the others off.

use std::fmt::Write;

use fastrand::Rng;
use jiff::Timestamp;
use quotum_simulator::SimulatedCluster;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::grants::grant;
use crate::policies::{evictable, policy};

const QUEUES: [&str; 3] = ["a", "b", "c"];
const NAMESPACES: [&str; 2] = ["red", "blue"];
const FLAVORS: [&str; 2] = ["h100", "a100"];
const RACK: &str = "example.com/rack";
const LAST_INPUT: i64 = 600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Preemption,
    FairSharing,
    UsageBasedOrder,
    StrictFifo,
    TwoFlavors,
    Nodes,
    Topology,
    NodeFailures,
    SimulatedGpus,
    ShortTimeouts,
    BlockAdmission,
    AdmissionChecks,
    StopPolicies,
    QuotaEdits,
    DeletedQueues,
    NamespaceSelectors,
    LimitRanges,
    ResourceQuotas,
    GpuQuotas,
    Transformations,
    PriorityEdits,
    DefaultPriority,
    DeletedNamespaces,
    UnqueuedPods,
    UnmanagedNamespaces,
    Retention,
    Policies,
    Budgets,
}

use Feature::*;

const ALL: [Feature; 26] = [
    Preemption,
    FairSharing,
    UsageBasedOrder,
    StrictFifo,
    TwoFlavors,
    Nodes,
    Topology,
    NodeFailures,
    SimulatedGpus,
    ShortTimeouts,
    BlockAdmission,
    AdmissionChecks,
    StopPolicies,
    QuotaEdits,
    DeletedQueues,
    NamespaceSelectors,
    LimitRanges,
    ResourceQuotas,
    GpuQuotas,
    Transformations,
    PriorityEdits,
    DefaultPriority,
    DeletedNamespaces,
    UnqueuedPods,
    UnmanagedNamespaces,
    Retention,
];

struct Submission {
    namespace: &'static str,
    queue: &'static str,
    at: i64,
    duration: i64,
    pods: i64,
    gpus_per_pod: i64,
    cpus_per_pod: i64,
    is_high: bool,
    model: Option<&'static str>,
    /// Whether a rack is `required` or `preferred`.
    topology: Option<&'static str>,
    time_limit: Option<i64>,
    checkpoint_every: Option<i64>,
    is_evictable: bool,
}

pub struct Case {
    pub features: Vec<Feature>,
    docs: Vec<Doc>,
    submissions: Vec<Submission>,
    start: Option<Timestamp>,
    rng: Rng,
}

fn in_namespace(doc: Doc, namespace: &str) -> Doc {
    doc.with(json!({"metadata": {"namespace": namespace}}))
}

/// An active admission check that nobody answers.
pub fn admission_check() -> Doc {
    let active = json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    kueue("AdmissionCheck", "check", json!({"controllerName": "example.com/check"}))
        .with(json!({"status": {"conditions": [active]}}))
}

/// A rack of four simulated nodes behind the flavor `h100`, whose GPUs all fail at some second.
pub fn simulated_rack(fails_at: i64) -> Vec<Doc> {
    const MOKKA: &str = "mokka.nvidia.com/v1alpha1";
    let groups = json!({"spec": {"rackGroups": [{"id": "a", "count": 1, "profileRef": {"name": "builtin-h100"}}]}});
    let target = json!({"group": "mokka.nvidia.com", "kind": "SGPUInventory", "name": "lab"});
    let failure = json!({"spec": {"targetRef": target, "runtime": {"deviceState": "Failed"}}});
    vec![
        object(MOKKA, "SGPUInventory", "lab", groups).annotated("quotum.dev/virtual-nodes", "true"),
        kueue("Topology", "hosts", json!({"levels": [{"nodeLabel": "kubernetes.io/hostname"}]})),
        kueue(
            "ResourceFlavor",
            "h100",
            json!({"topologyName": "hosts", "nodeLabels": {"mokka.nvidia.com/sgpu-assigned": "true"}}),
        ),
        object(MOKKA, "SGPURuntimePolicy", "failure", failure).at(fails_at),
    ]
}

impl Case {
    pub fn random(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let share = rng.f32() * 0.6;
        let mut features: Vec<_> = ALL
            .into_iter()
            .filter(|it| rng.f32() < share + if *it == Preemption { 0.4 } else { 0.0 })
            .collect();
        // The simulated rack brings its own nodes, flavor and topology.
        if features.contains(&SimulatedGpus) {
            features.retain(|it| !matches!(it, TwoFlavors | Nodes | Topology | NodeFailures));
        }
        let mut case =
            Self { features, docs: Vec::new(), submissions: Vec::new(), start: None, rng };
        case.add_configuration();
        case.add_hardware();
        NAMESPACES.into_iter().for_each(|it| case.add_namespace(it));
        QUEUES.into_iter().for_each(|it| case.add_queue(it));
        (0..30).for_each(|_| case.add_submission());
        case.submissions.sort_by_key(|it| it.at);
        // These are drawn last and not for the rare seeds, so that those cases stay what they are.
        for it in case
            .submissions
            .iter_mut()
            .filter(|_| seed % 2 == 1 && !super::RARE_SEEDS.contains(&seed))
        {
            it.time_limit = (case.rng.u8(..3) == 0).then(|| 10 * case.rng.i64(1..30));
            it.checkpoint_every = case.rng.bool().then(|| 5 * case.rng.i64(1..10));
        }
        if seed % 4 == 3 && !super::RARE_SEEDS.contains(&seed) {
            case.add_policies();
        }
        if matches!(seed % 8, 1 | 5 | 7) && !super::RARE_SEEDS.contains(&seed) {
            case.features.push(Budgets);
            super::budgets::add(&mut case.docs, &mut case.rng);
        }
        case
    }

    /// Has the day of a budget turn during the run, unless a grant's dates are counted from midnight.
    pub fn across_midnight(self) -> Self {
        let turns = self.has(Budgets) && !self.has(Policies);
        Self { start: turns.then_some(super::budgets::BEFORE_MIDNIGHT), ..self }
    }

    pub fn as_rows(&self) -> SimulatedCluster {
        let mut csv = String::from(
            "name,queue,submit,duration,pods,gpus,cpu,priority,gpu_model,topology,time_limit,checkpoint_every,evictable\n",
        );
        for (index, it) in self.submissions.iter().enumerate() {
            let Submission { namespace, queue, at, duration, pods, is_evictable, .. } = it;
            let (gpus, cpus, priority) = (
                pods * it.gpus_per_pod,
                pods * it.cpus_per_pod,
                if it.is_high { "high" } else { "" },
            );
            let (model, topology) = (
                it.model.unwrap_or(""),
                it.topology.map(|it| format!("{it}:rack")).unwrap_or_default(),
            );
            let [limit, every] = [it.time_limit, it.checkpoint_every].map(|it| it.unwrap_or(0));
            writeln!(csv, "{namespace}/j{index},{namespace}/{queue},{at},{duration},{pods},{gpus},{cpus},{priority},{model},{topology},{limit},{every},{is_evictable}").expect("a String takes any text");
        }
        self.load(Vec::new(), &[("jobs.csv", &csv)])
    }

    pub fn as_jobs(&self) -> SimulatedCluster {
        let jobs = self.submissions.iter().enumerate().map(|(index, it)| {
            let amounts = json!({GPU: it.gpus_per_pod, "cpu": it.cpus_per_pod});
            let container = json!({"name": "main", "image": "train", "resources": {"requests": amounts, "limits": amounts}});
            let mut job = in_namespace(job(&format!("j{index}"), it.queue, 0), it.namespace)
                .pod(json!({"containers": [container]}))
                .spec(json!({"parallelism": it.pods, "completions": it.pods}));
            if let Some(model) = it.model {
                job = job.pod(json!({"nodeSelector": {"model": model}}));
            }
            if let Some(extent) = it.topology {
                let annotations = json!({format!("kueue.x-k8s.io/podset-{extent}-topology"): RACK});
                job = job.spec(json!({"template": {"metadata": {"annotations": annotations}}}));
            }
            if let Some(limit) = it.time_limit {
                job = job.spec(json!({"activeDeadlineSeconds": limit}));
            }
            if let Some(every) = it.checkpoint_every {
                job = job.checkpoint_every(every);
            }
            if it.is_evictable { job = evictable(job); }
            if it.is_high { job.high() } else { job }.at(it.at).runs_for(it.duration)
        });
        self.load(jobs.collect(), &[])
    }

    fn load(&self, jobs: Vec<Doc>, traces: &[(&str, &str)]) -> SimulatedCluster {
        let items: Vec<_> = self.docs.iter().chain(&jobs).map(|it| &it.0).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        let loaded = quotum_input::load_text(&[("test.json", &format!("{list:#}"))], traces);
        assert_eq!(loaded.diagnostics.error_count(), 0, "{}", loaded.diagnostics.render(false));
        SimulatedCluster::new(loaded.scenario, self.start).with_ledger()
    }

    fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Whether to use a feature this time.
    fn uses(&mut self, feature: Feature) -> bool {
        self.has(feature) && self.rng.bool()
    }

    /// A random multiple of ten seconds, so that many things happen in one instant.
    fn time(&mut self) -> i64 {
        10 * self.rng.i64(1..LAST_INPUT / 10)
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.rng.usize(..all.len())]
    }

    fn flavors(&self) -> &'static [&'static str] {
        &FLAVORS[..1 + usize::from(self.has(TwoFlavors))]
    }

    /// Adds a document, an edit of it, and later the document again.
    fn add_with_edit(&mut self, doc: Doc, edit: Value) {
        let (from, length) = (self.time(), self.time());
        self.docs.extend([doc.clone().with(edit).at(from), doc.at(from + length)]);
    }

    fn add_configuration(&mut self) {
        let mut doc = if self.has(FairSharing) { fair_sharing() } else { configuration(json!({})) };
        if self.has(UsageBasedOrder) {
            let settings = json!({"usageHalfLifeTime": "5m", "usageSamplingInterval": "70s", "resourceWeights": {"cpu": 0.125}});
            doc = doc.with(json!({"admissionFairSharing": settings}));
        }
        if self.has(ShortTimeouts) {
            let requeuing = json!({
                "timestamp": self.pick(&["Eviction", "Creation"]),
                "backoffBaseSeconds": 10,
                "backoffLimitCount": self.pick(&[None, Some(0), Some(2)]),
            });
            doc = doc.with(
                json!({"waitForPodsReady": {"timeout": "40s", "requeuingStrategy": requeuing}}),
            );
        }
        if self.has(BlockAdmission) {
            doc = doc.with(json!({"waitForPodsReady": {"timeout": "60s", "blockAdmission": true}}));
        }
        if self.has(Retention) {
            let workloads = json!({"afterDeactivatedByKueue": self.pick(&["0s", "30s", "10m"])});
            doc = doc.with(json!({"objectRetentionPolicies": {"workloads": workloads}}));
        }
        if self.has(UnmanagedNamespaces) {
            let selector = json!({"matchLabels": {"managed": "true"}});
            doc = doc.with(json!({"managedJobsNamespaceSelector": selector}));
        }
        if self.has(Transformations) {
            let rule = json!({"input": GPU, "strategy": "Retain", "outputs": {"cpu": "1"}});
            doc = doc.with(json!({"resources": {"transformations": [rule]}}));
        }
        let high = object(
            "kueue.x-k8s.io/v1beta2",
            "WorkloadPriorityClass",
            "high",
            json!({"value": 100}),
        );
        self.docs.extend([doc, admission_check()]);
        if self.has(PriorityEdits) {
            let (from, length) = (self.time() - 10, self.time());
            let edit = high.clone().with(json!({"value": self.pick(&[-100, 0, 200])}));
            self.docs.extend([high.at(from), edit.at(from + length).deleted_at(from + 2 * length)]);
        } else {
            self.docs.push(high);
        }
        if self.has(DefaultPriority) {
            let fields = json!({"value": self.pick(&[-50, 150]), "globalDefault": true});
            let at = self.time();
            self.docs.push(object("scheduling.k8s.io/v1", "PriorityClass", "usual", fields).at(at));
        }
    }

    fn add_hardware(&mut self) {
        if self.has(SimulatedGpus) {
            let (from, length) = (self.time(), self.time());
            let mut docs = simulated_rack(from);
            let failure = docs.pop().expect("the policy comes last");
            return self.docs.extend(docs.into_iter().chain([failure.deleted_at(from + length)]));
        }
        let levels =
            json!({"levels": [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]});
        self.docs.push(kueue("Topology", "racks", levels));
        for model in self.flavors() {
            let topology = self.has(Topology).then_some("racks");
            self.docs.push(
                kueue("ResourceFlavor", model, json!({"nodeLabels": {"model": model}}))
                    .spec(json!({"topologyName": topology})),
            );
            if self.has(Nodes) || self.has(Topology) {
                (0..self.rng.usize(2..7)).for_each(|index| self.add_node(model, index));
            }
        }
    }

    fn add_node(&mut self, model: &str, index: usize) {
        let labels = json!({"model": model, RACK: format!("{model}-{}", index / 2)});
        let fields = json!({"metadata": {"labels": labels}, "status": {"allocatable": {GPU: "4", "cpu": "64"}}});
        let node = object("v1", "Node", &format!("{model}-{index}"), fields);
        if !self.uses(NodeFailures) {
            return self.docs.push(node);
        }
        let taint = |effect| json!({"spec": {"taints": [{"key": "broken", "effect": effect}]}});
        let edit = match self.rng.u8(..5) {
            0 => json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
            1 => taint("NoExecute"),
            2 => taint("NoSchedule"),
            3 => json!({"status": {"allocatable": {GPU: "1"}}}),
            _ => {
                let at = self.time();
                return self.docs.push(node.deleted_at(at));
            }
        };
        self.docs.push(node.clone());
        self.add_with_edit(node, edit);
    }

    fn add_namespace(&mut self, name: &str) {
        let labels = json!({"may-queue": "true", "managed": "true"});
        let namespace = object("v1", "Namespace", name, json!({"metadata": {"labels": labels}}));
        if self.uses(DeletedNamespaces) {
            self.docs.push(namespace.deleted_at(LAST_INPUT));
        } else {
            self.docs.push(namespace.clone());
            if self.uses(NamespaceSelectors) {
                self.add_with_edit(
                    namespace,
                    json!({"metadata": {"labels": {"may-queue": "false"}}}),
                );
            } else if self.uses(UnmanagedNamespaces) && !self.has(GpuQuotas) {
                // A GPU quota gates the pods of an unqueued Job one by one, and a row has none.
                self.add_with_edit(
                    namespace,
                    json!({"metadata": {"labels": {"managed": "false"}}}),
                );
            }
        }
        let mut limits = Vec::new();
        if self.uses(LimitRanges) {
            let spec = json!({"limits": [{"type": "Container", "max": {"cpu": "3"}}]});
            limits.push(object("v1", "LimitRange", "limits", json!({"spec": spec})));
        }
        if self.uses(ResourceQuotas) {
            let hard =
                json!({"requests.nvidia.com/gpu": self.rng.i64(4..12), "pods": self.rng.i64(3..9)});
            limits.push(object("v1", "ResourceQuota", "quota", json!({"spec": {"hard": hard}})));
        }
        if self.uses(GpuQuotas) {
            let spec =
                json!({"total": {"maxWorkers": self.rng.i64(2..7)}, "single": {"maxGPUCount": 3}});
            limits.push(object(
                "tensor-fusion.ai/v1",
                "GPUResourceQuota",
                "gpus",
                json!({"spec": spec}),
            ));
            if self.has(UnqueuedPods) {
                let annotations = json!({"tensor-fusion.ai/tflops-request": "10", "tensor-fusion.ai/vram-request": "1Gi"});
                let metadata = json!({"labels": {"tensor-fusion.ai/enabled": "true"}, "annotations": annotations});
                let pod = object(
                    "v1",
                    "Pod",
                    "unqueued",
                    json!({"metadata": metadata, "spec": pod_spec(json!({}))}),
                );
                let (at, length) = (self.time(), self.time());
                self.docs.push(in_namespace(pod, name).at(at).runs_for(length));
            }
        }
        for doc in limits {
            let (from, length) = (self.time() - 10, self.time());
            self.docs.push(in_namespace(doc, name).at(from).deleted_at(from + length));
        }
    }

    fn quotas(&mut self) -> Value {
        let flavors = self.flavors().iter().map(|flavor| {
            let gpus = json!({"name": GPU, "nominalQuota": self.rng.i64(0..10)});
            json!({"name": flavor, "resources": [gpus, {"name": "cpu", "nominalQuota": self.rng.i64(8..40)}]})
        });
        json!({"resourceGroups": [{"coveredResources": [GPU, "cpu"], "flavors": flavors.collect::<Vec<_>>()}]})
    }

    fn stop(&mut self) -> Value {
        json!({"spec": {"stopPolicy": self.pick(&["Hold", "HoldAndDrain"])}})
    }

    fn add_queue(&mut self, name: &str) {
        let mut doc = queue(name, 0).spec(self.quotas());
        doc = doc.spec(json!({"namespaceSelector": {"matchLabels": {"may-queue": "true"}}}));
        if self.has(Preemption) {
            let within = self.pick(&["Never", "LowerPriority", "LowerOrNewerEqualPriority"]);
            let reclaim = self.pick(&["Any", "LowerPriority"]);
            doc = doc.spec(json!({"preemption": {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}}));
        }
        if self.uses(StrictFifo) {
            doc = doc.spec(json!({"queueingStrategy": "StrictFIFO"}));
        }
        if self.has(UsageBasedOrder) {
            doc = doc.spec(
                json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}),
            );
        }
        let edit = if self.uses(AdmissionChecks) {
            let flavor = self.pick(self.flavors());
            Some(
                json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "check", "onFlavors": [flavor]}]}}}),
            )
        } else if self.uses(StopPolicies) {
            Some(self.stop())
        } else {
            self.uses(QuotaEdits).then(|| json!({"spec": self.quotas()}))
        };
        match edit {
            Some(edit) => {
                self.docs.push(doc.clone());
                self.add_with_edit(doc, edit);
            }
            None if self.uses(DeletedQueues) => {
                let at = self.time();
                self.docs.push(doc.deleted_at(at));
            }
            None => self.docs.push(doc),
        }
        NAMESPACES.into_iter().for_each(|namespace| self.add_local_queue(namespace, name));
    }

    fn add_local_queue(&mut self, namespace: &str, name: &str) {
        let weight = self.pick(&["1", "2", "0.5"]);
        let local = kueue(
            "LocalQueue",
            name,
            json!({"clusterQueue": name, "fairSharing": {"weight": weight}}),
        );
        let local = in_namespace(local, namespace);
        if self.uses(StopPolicies) {
            let stop = self.stop();
            self.docs.push(local.clone());
            self.add_with_edit(local, stop);
        } else if self.uses(DeletedQueues) && self.rng.bool() {
            let (from, length) = (self.time(), self.time());
            self.docs.push(local.at(from).deleted_at(from + length));
        } else {
            self.docs.push(local);
        }
    }

    fn add_policies(&mut self) {
        self.features.push(Policies);
        let mut cohort = kueue("Cohort", "all", json!({}));
        for (name, value) in [
            ("reserve-after", "30s"),
            ("order", "shortest-first"),
            ("min-run-time", "40s"),
            ("max-priority", "50"),
            ("victim-order", "least-loss"),
        ] {
            if self.rng.bool() {
                cohort = policy(cohort, name, value);
            }
        }
        let (start, length) = (self.time(), self.time());
        self.docs.extend([
            cohort,
            grant("g", "a", 2, (start, start + length)).spec(json!({"from": {"name": "b"}})),
        ]);
        self.submissions.iter_mut().for_each(|it| it.is_evictable = self.rng.u8(..5) == 0);
    }

    fn add_submission(&mut self) {
        let submission = Submission {
            namespace: self.pick(&NAMESPACES),
            queue: self.pick(&QUEUES),
            at: self.time(),
            duration: 10 * self.rng.i64(1..30),
            pods: self.pick(&[1, 1, 2, 3]),
            gpus_per_pod: self.pick(&[1, 1, 2, 2, 4, 5]),
            cpus_per_pod: self.rng.i64(1..5),
            is_high: self.rng.u8(..3) == 0,
            model: self.uses(TwoFlavors).then(|| self.pick(&FLAVORS)),
            topology: self.uses(Topology).then(|| self.pick(&["required", "preferred"])),
            time_limit: None,
            checkpoint_every: None,
            is_evictable: false,
        };
        self.submissions.push(submission);
    }
}
