//! A year of jobs through the ledger's reconciler. It prints the ConfigMaps and the count of writes as JSON, for
//! `bench/ledger.py` to put in a real etcd.
//!
//! Usage: `cargo bench -p quotum-ledger --bench year -- [QUEUES JOBS DAYS]`. A head takes far longer to pack than the
//! jobs between two heads take to count, so until the last hours each write is left under way for six hours.

#![allow(clippy::print_stdout)]

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use quotum_api::{Kind, Object};
use quotum_ledger::LedgerReconciler;
use quotum_reconcile::{Change, Driver, Name, Outcome, Write};
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// 2025-01-01T00:00:00Z.
const START: Timestamp = Timestamp::constant(1_735_689_600, 0);
const HOUR: i64 = 3600;
const MODELS: [&str; 3] = ["NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-80GB", "NVIDIA-L40S"];
const USERS_PER_QUEUE: usize = 5;
/// The last hours, in which every write is made when it is due. They end at midnight, when the head is largest.
const MEASURED_HOURS: i64 = 2;
const GPU: &str = "nvidia.com/gpu";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Job {
    end: i64,
    number: u64,
    queue: usize,
    is_evicted: bool,
}

struct Cluster {
    driver: Box<Driver>,
    config_maps: BTreeMap<Name, Value>,
    /// The write that is left under way, and until when.
    slow: Option<(Write, i64)>,
    measured_from: i64,
    measured_writes: u64,
    version: u64,
}

fn time(second: i64) -> Timestamp {
    START + SignedDuration::from_secs(second)
}

fn condition(type_: &str, second: i64) -> Value {
    json!({"type": type_, "status": "True", "reason": "Any", "message": "", "lastTransitionTime": time(second)})
}

impl Cluster {
    fn put(&mut self, kind: Kind, mut object: Value) {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.driver.observe(&Object::decode(kind, &object).expect("it decodes"), None);
    }

    fn at(&mut self, second: i64) {
        self.driver.advance(time(second));
        if let Some((write, _)) = self.slow.take_if(|(_, until)| *until <= second) {
            self.store(write);
        }
        while let Some(write) = self.driver.next_write() {
            if second >= self.measured_from {
                self.measured_writes += 1;
            } else if *write.target.name.name == *quotum_ledger::names::HEAD {
                self.slow = Some((write, self.measured_from.min(second + 6 * HOUR)));
                continue;
            }
            self.store(write);
        }
    }

    fn store(&mut self, Write { target, ticket, change, .. }: Write) {
        self.driver.settle(&target, ticket, &Outcome::Superseded);
        let mut object = self.config_maps.remove(&target.name).unwrap_or_default();
        let (Change::Create(patch) | Change::Patch(patch)) = change else {
            return self.driver.forget(&target);
        };
        json_patch::merge(&mut object, &patch);
        self.put(Kind::ConfigMap, object.clone());
        self.config_maps.insert(target.name, object);
    }

    fn add_teams(&mut self, queues: usize) {
        for (at, model) in MODELS.iter().enumerate() {
            let metadata =
                json!({"name": format!("node-{at}"), "labels": {"nvidia.com/gpu.product": model}});
            self.put(
                Kind::Node,
                json!({"metadata": metadata, "status": {"allocatable": {GPU: 12 * queues}}}),
            );
        }
        let flavor = |at| json!({"name": format!("flavor-{at}"), "resources": [{"name": GPU, "nominalQuota": 8}]});
        let groups = json!([{"coveredResources": [GPU], "flavors": (0..MODELS.len()).map(flavor).collect::<Vec<_>>()}]);
        for queue in 0..queues {
            let (name, cohort) = (format!("team-{queue:04}"), format!("division-{}", queue / 20));
            let labels = json!({"cost-centre": format!("cc-{}", 4000 + queue / 3)});
            self.put(Kind::Namespace, json!({"metadata": {"name": name, "labels": labels}}));
            let spec = json!({"cohortName": cohort, "resourceGroups": groups});
            self.put(Kind::ClusterQueue, json!({"metadata": {"name": name}, "spec": spec}));
        }
    }

    fn start(&mut self, job: Job, user: &str, model: usize, gpus: i64, now: i64) {
        let (name, team) = (format!("job-{}", job.number), format!("team-{:04}", job.queue));
        let metadata = json!({"name": name, "namespace": team, "uid": name, "annotations": {"quotum.dev/created-by": user}});
        self.put(Kind::Job, json!({"metadata": metadata}));
        let assignments = json!([{"name": "main", "flavors": {GPU: format!("flavor-{model}")}}]);
        let admission = json!({"clusterQueue": team, "podSetAssignments": assignments});
        let status =
            json!({"admission": admission, "conditions": [condition("QuotaReserved", now)]});
        self.put(Kind::Workload, json!({"metadata": job.dependent("workload"), "spec": {"podSets": []}, "status": status}));
        let containers = json!([{"name": "main", "resources": {"limits": {GPU: gpus}}}]);
        let spec = json!({"nodeName": format!("node-{model}"), "containers": containers});
        let status = json!({"phase": "Running", "startTime": time(now)});
        self.put(
            Kind::Pod,
            json!({"metadata": job.dependent("pod"), "spec": spec, "status": status}),
        );
    }

    fn end(&mut self, job: Job) {
        if job.is_evicted {
            let status = json!({"conditions": [condition("Evicted", job.end)]});
            self.put(Kind::Workload, json!({"metadata": job.dependent("workload"), "spec": {"podSets": []}, "status": status}));
            self.at(job.end);
        }
        let name = Name::new(&format!("team-{:04}", job.queue), &format!("job-{}", job.number));
        [Kind::Pod, Kind::Workload, Kind::Job]
            .into_iter()
            .for_each(|it| self.driver.forget(&name.key(it)));
    }
}

impl Job {
    /// The metadata of the job's Workload or pod.
    fn dependent(&self, kind: &str) -> Value {
        let name = format!("job-{}", self.number);
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": true});
        json!({"name": name, "namespace": format!("team-{:04}", self.queue), "uid": format!("{kind}-{name}"), "ownerReferences": [owner]})
    }
}

fn main() {
    let numbers: Vec<u64> = std::env::args().filter_map(|it| it.parse().ok()).collect();
    let [queues, jobs, days] = numbers.try_into().unwrap_or([1000, 10_000_000, 365]);
    let (queues, end) = (queues as usize, days as i64 * 24 * HOUR);
    let configuration =
        serde_json::from_value(json!({"quotum": {"ledger": {"labels": ["cost-centre"]}}}));
    let driver = LedgerReconciler::driver(&configuration.expect("a configuration"), true, START);
    let (config_maps, slow, measured_writes, version) = Default::default();
    let measured_from = end - MEASURED_HOURS * HOUR;
    let mut cluster =
        Cluster { driver, config_maps, slow, measured_from, measured_writes, version };
    cluster.add_teams(queues);
    cluster.driver.lead();

    let mut rng = Rng::with_seed(1);
    let mut word = || std::iter::repeat_with(|| rng.lowercase()).take(6).collect::<String>();
    let users: Vec<_> = (0..queues * USERS_PER_QUEUE)
        .map(|_| format!("{}.{}@example.com", word(), word()))
        .collect();
    let (mut running, mut march) = (BinaryHeap::<Reverse<Job>>::new(), 0);
    for number in 0..jobs {
        let now = (i128::from(number) * i128::from(end) / i128::from(jobs)) as i64;
        while let Some(&Reverse(job)) = running.peek().filter(|it| it.0.end <= now) {
            running.pop();
            cluster.at(job.end);
            cluster.end(job);
        }
        cluster.at(now);
        // From a minute to two days, with each order of magnitude as likely as any other.
        let length = (60.0 * libm::pow(2880.0, rng.f64())) as i64;
        let (queue, gpus) = (rng.usize(..queues), 1 << rng.u8(..4));
        let job = Job { end: now + length, number, queue, is_evicted: rng.u8(..20) == 0 };
        let user = &users[queue * USERS_PER_QUEUE + rng.usize(..USERS_PER_QUEUE)];
        cluster.start(job, user, rng.usize(..MODELS.len()), gpus, now);
        running.push(Reverse(job));
        march += gpus * (job.end.min(90 * 24 * HOUR) - now.max(59 * 24 * HOUR)).max(0);
    }
    let result = json!({
        "objects": cluster.config_maps.values().collect::<Vec<_>>(),
        "writesPerSecond": cluster.measured_writes as f64 / (MEASURED_HOURS * HOUR) as f64,
        "running": running.len(),
        "gpuHoursOfMarch": march as f64 / HOUR as f64,
    });
    println!("{result}");
}
