//! A small random cluster, and what its users do to it.

use fastrand::Rng;
use quotum_api::config::Configuration;
use quotum_api::{Kind, Object, accept};
use quotum_reconcile::Change;
use serde_json::{Value, json};

use super::audit::is_default;
use super::checks;
use super::kubernetes::{STUBBORN, UNREACHABLE, stateful_set};
use super::replica::Role;
use super::server::{Server, key_of};
use crate::cluster::*;
use crate::gpu_quota::{pod as fractional_pod, tflops};
use crate::kinds::template;
use crate::racks::{HOST, levels};
use crate::{bootstrap, fleet, rightsizing};

pub const TFLOPS_PER_GPU: i64 = 10;
pub const GPUS_PER_NODE: i64 = 2;
/// The size of the ResourceQuota that is rightsized.
pub const HOARD: i64 = 100;
pub const QUEUES: [&str; 3] = ["a", "b", "c"];
pub const PRODUCT: &str = "nvidia.com/gpu.product";

/// The features of one run. Each is on in some schedules, so that faults meet every mixture of features.
#[derive(Debug, Default)]
pub struct Features {
    pub topology: bool,
    pub fleet: bool,
    pub virtual_nodes: bool,
    pub gpu_quota: bool,
    pub rightsizing: bool,
    pub fair_sharing: bool,
    pub bootstrap: bool,
    /// All work must be queued, and some users try to get round that.
    pub tenants: bool,
    /// Admission waits for a check, which sometimes asks for a retry.
    pub checks: bool,
    /// Two LocalQueues share each ClusterQueue, and the one that has used less goes first.
    pub usage_order: bool,
    /// Some queues are strict, on hold or may not reclaim.
    pub odd_queues: bool,
    /// One queue gets more different jobs at once than are tried one by one.
    pub long_queue: bool,
}

pub struct Users {
    pub features: Features,
    pub configuration: Configuration,
    serial: usize,
    has_burst: bool,
}

impl Users {
    pub fn new(rng: &mut Rng) -> Self {
        let mut one_in = |n| rng.u8(..n) == 0;
        let mut features = Features {
            topology: one_in(3),
            fleet: one_in(4),
            virtual_nodes: one_in(2),
            gpu_quota: one_in(4),
            rightsizing: one_in(6),
            fair_sharing: one_in(3),
            bootstrap: one_in(6),
            tenants: one_in(2),
            ..Features::default()
        };
        // These leave the other draws as they are, on which the tests of single seeds depend.
        let mut own = Rng::with_seed(!rng.get_seed());
        [features.checks, features.usage_order, features.odd_queues, features.long_queue] =
            [5, 5, 3, 25].map(|n| own.u8(..n) == 0);
        let base = if features.fair_sharing { fair_sharing() } else { configuration(json!({})) };
        let by_usage = json!({"usageHalfLifeTime": "1m", "usageSamplingInterval": "2m"});
        let base =
            base.with(json!({"admissionFairSharing": features.usage_order.then_some(by_usage)}));
        let model = json!({"name": "Test GPU", "tflops": TFLOPS_PER_GPU, "vram": "1Gi"});
        let written = base.with(json!({
            // The stand-ins never say that a pod is ready.
            "waitForPodsReady": {"timeout": "24h"},
            "integrations": {"frameworks": ["batch/job", "pod", "statefulset"]}, "quotum": {"gpuModels": [model]},
        }));
        let Ok(Object::Configuration(configuration)) =
            Object::decode(Kind::Configuration, &accepted(written))
        else {
            panic!("it is a Configuration");
        };
        Self { features, configuration: *configuration, serial: 0, has_burst: false }
    }

    pub fn roles(&self) -> Vec<Role> {
        let Features { fleet, gpu_quota, rightsizing, bootstrap, .. } = self.features;
        let all = [
            (true, Role::Admission),
            (fleet, Role::Fleet),
            (gpu_quota, Role::Gate),
            (rightsizing, Role::Rightsizing),
            (bootstrap, Role::Bootstrap),
        ];
        all.into_iter().filter_map(|(is_on, role)| is_on.then_some(role)).collect()
    }

    pub fn install(&mut self, server: &mut Server, rng: &mut Rng) {
        let mut docs = vec![
            object("v1", "Namespace", "default", json!({})),
            object(
                "kueue.x-k8s.io/v1beta2",
                "WorkloadPriorityClass",
                "high",
                json!({"value": 100}),
            ),
        ];
        let flavor = json!({"nodeLabels": {PRODUCT: "Test-GPU", "pool": null}});
        let [topology, placed] = levels(&[HOST]);
        match self.features.topology {
            true => docs.extend([topology, placed.spec(flavor)]),
            false => docs.push(kueue("ResourceFlavor", "h100", json!({})).spec(flavor)),
        }
        for name in &QUEUES[..rng.usize(2..=3)] {
            docs.extend([
                self.queue(name, rng),
                kueue("LocalQueue", name, json!({"clusterQueue": name})),
            ]);
            let second = || kueue("LocalQueue", &format!("{name}2"), json!({"clusterQueue": name}));
            docs.extend(self.features.usage_order.then(second));
        }
        docs.extend(self.features.checks.then(checks::check));
        docs.extend(
            self.features
                .tenants
                .then(|| kueue("LocalQueue", "default", json!({"clusterQueue": "a"}))),
        );
        if self.features.fleet {
            docs.extend([fleet::profile(2), self.inventory(rng)]);
        }
        docs.extend((0..3).filter_map(|_| self.node()));
        docs.extend(self.features.gpu_quota.then(|| tflops(&rng.i64(15..60).to_string())));
        if self.features.rightsizing {
            let quota = rightsizing::enabled(rightsizing::quota(10))
                .annotated("quotum.dev/observation-window", "40s")
                .annotated("quotum.dev/grace-period", "10s");
            let elsewhere = json!({"metadata": {"namespace": "hoard"}});
            docs.extend([quota, rightsizing::descriptor()].map(|it| it.with(elsewhere.clone())));
        }
        if self.features.bootstrap {
            docs.extend([bootstrap::with_option("shrink-after", "10s"), bootstrap::ml()]);
        }
        docs.into_iter().for_each(|doc| server.create(accepted(doc)));
    }

    fn queue(&self, name: &str, rng: &mut Rng) -> Doc {
        let Features { checks, usage_order, odd_queues, .. } = self.features;
        let mut doc = queue(name, rng.i64(1..=4)).reclaiming().preempting();
        doc.0["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["borrowingLimit"] =
            rng.i64(..).rem_euclid(5).into();
        let mut one_in = |n| odd_queues && rng.u8(..n) == 0;
        // Usage moves with time, so a strict queue that is ordered by it would never be at rest.
        let is_strict = one_in(3) && !usage_order;
        doc.spec(json!({
            "queueingStrategy": if is_strict { "StrictFIFO" } else { "BestEffortFIFO" },
            "stopPolicy": if !name.starts_with("any") || !one_in(3) { "None" } else { "Hold" },
            "preemption": {"reclaimWithinCohort": if one_in(3) { "Never" } else { "Any" }},
            "admissionChecksStrategy": checks.then(|| json!({"admissionChecks": [{"name": checks::NAME}]})),
            "admissionScope": usage_order.then(|| json!({"admissionMode": "UsageBasedAdmissionFairSharing"})),
        }))
    }

    /// A burst of jobs, at most once and only if the queue is to be long. A toleration makes each job unlike the rest.
    pub fn burst(&mut self, rng: &mut Rng) -> Vec<Doc> {
        let is_due = self.features.long_queue && !self.has_burst && rng.u8(..4) == 0;
        self.has_burst |= is_due;
        let jobs = (0..if is_due { 40 } else { 0 }).map(|index| {
            let tolerations = json!([{"key": format!("key{index}"), "operator": "Exists"}]);
            self.plain_job("a", rng).pod(json!({"tolerations": tolerations}))
        });
        jobs.collect()
    }

    pub fn plain_job(&mut self, queue: &str, rng: &mut Rng) -> Doc {
        let doc = job(&self.name("job"), &self.local_queue(queue, rng), 1)
            .spec(json!({"parallelism": rng.i64(1..=3), "completions": 3}))
            .spec(json!({"template": template(rng.i64(1..=GPUS_PER_NODE))}));
        if rng.bool() { doc.high() } else { doc }
    }

    fn local_queue(&self, queue: &str, rng: &mut Rng) -> String {
        format!("{queue}{}", if self.features.usage_order && rng.bool() { "2" } else { "" })
    }

    fn inventory(&self, rng: &mut Rng) -> Doc {
        let is_virtual = self.features.virtual_nodes.to_string();
        fleet::lab(rng.i32(1..=2)).annotated("quotum.dev/virtual-nodes", &is_virtual)
    }

    fn node(&mut self) -> Option<Doc> {
        let Features { fleet, virtual_nodes, topology, bootstrap, .. } = self.features;
        let node = ready(fleet::node(&self.name("node"), "a"));
        let gpus = json!({"metadata": {"labels": {PRODUCT: "Test-GPU"}}, "status": {"allocatable": {GPU: GPUS_PER_NODE.to_string()}}});
        if fleet {
            (!virtual_nodes).then_some(node)
        } else {
            (topology || bootstrap).then(|| node.with(gpus))
        }
    }

    pub fn name(&mut self, stem: &str) -> String {
        self.serial += 1;
        format!("{stem}{}", self.serial)
    }

    /// Makes one change, or returns a new job or pod, which the webhooks have to see.
    pub fn act(&mut self, server: &mut Server, rng: &mut Rng) -> Option<Doc> {
        let mut edit = |kinds: &[Kind],
                        change: &dyn Fn(&Value, &mut Rng) -> Change,
                        rng: &mut Rng| {
            let all: Vec<_> = kinds.iter().flat_map(|kind| server.all(*kind)).collect();
            if let Some((key, change)) = rng.choice(all).map(|it| (key_of(it), change(it, rng))) {
                server.change(&key, change);
            }
        };
        let spec = |doc: Doc| Change::Patch(json!({"spec": accepted(doc)["spec"]}));
        match rng.u8(..20) {
            0 => edit(
                &[Kind::Job, Kind::Workload, Kind::Pod, stateful_set()],
                &|_, _| Change::Delete,
                rng,
            ),
            1 => edit(
                &[Kind::ClusterQueue],
                &|it, rng| match is_default(it) {
                    true => Change::Delete,
                    false => {
                        let cohort = json!({"cohortName": it["spec"]["cohortName"]});
                        spec(self.queue("any", rng).spec(cohort))
                    }
                },
                rng,
            ),
            2 => edit(
                &[Kind::Workload],
                &|it, _| Change::Patch(json!({"spec": {"active": it["spec"]["active"] == false}})),
                rng,
            ),
            3 => edit(&[Kind::Node], &|_, _| Change::Delete, rng),
            4 => edit(&[Kind::SgpuInventory], &|_, rng| spec(self.inventory(rng)), rng),
            5 => edit(
                &[Kind::GpuResourceQuota],
                &|_, rng| spec(tflops(&rng.i64(15..60).to_string())),
                rng,
            ),
            6 => edit(
                &[Kind::ResourceQuota],
                &|_, rng| {
                    Change::PatchStatus(
                        json!({"used": {"requests.cpu": rng.i64(1..=10).to_string()}}),
                    )
                },
                rng,
            ),
            7 => self.node().into_iter().for_each(|it| server.create(it.0)),
            // Somebody else's edit, with which the write that is under way conflicts.
            8..=10 => {
                let kinds = [
                    Kind::Job,
                    Kind::Workload,
                    Kind::Pod,
                    Kind::Node,
                    Kind::SgpuRack,
                    Kind::ResourceQuota,
                ];
                edit(
                    &kinds,
                    &|_, rng| {
                        Change::Patch(
                            json!({"metadata": {"annotations": {"seen": rng.u32(..).to_string()}}}),
                        )
                    },
                    rng,
                );
            }
            11..=13 if self.features.gpu_quota && !self.features.tenants => {
                let ask = format!("tflops-request={}", rng.i64(2..20));
                return Some(fractional_pod(&self.name("share"), &ask));
            }
            _ => return Some(self.job(rng)),
        }
        None
    }

    pub fn job(&mut self, rng: &mut Rng) -> Doc {
        let (queue, gpus, pods) =
            (QUEUES[rng.usize(..2)], rng.i64(1..=GPUS_PER_NODE), rng.i64(1..=2));
        // Placement never books a node's room again while a pod is left on it.
        let traits =
            if self.features.topology { &[STUBBORN][..] } else { &[STUBBORN, UNREACHABLE] };
        let notes = traits.get(rng.usize(..5)).map(|it| json!({*it: "true"}));
        let pod = Doc(template(gpus))
            .spec(json!({"terminationGracePeriodSeconds": rng.choice([5, 30, 100])}))
            .with(json!({"metadata": {"annotations": notes}}));
        let doc = job(&self.name("job"), &self.local_queue(queue, rng), gpus);
        let doc = match rng.u8(..4) {
            0 => doc.with(json!({"apiVersion": "v1", "kind": "Pod", "spec": null})).with(pod.0),
            _ => doc.spec(json!({"parallelism": pods, "completions": 3, "template": pod.0})),
        };
        if rng.bool() { doc.high() } else { doc }
    }
}

pub fn ready(node: Doc) -> Doc {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"pods": "110"}});
    let labels = json!({HOST: node.0["metadata"]["name"]});
    node.with(json!({"metadata": {"labels": labels}, "status": status}))
}

pub fn accepted(doc: Doc) -> Value {
    accept(doc.0).expect("it is valid").expect("a known kind").value
}
