//! A store of objects with a reconciler on it, and the objects that tests put there.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_api::config::Configuration;
use quotum_api::jobs::cron_job_kind;
use quotum_api::{Kind, Object};
use quotum_ledger::{Account, LedgerReconciler, Records, UsedTime};
use quotum_reconcile::{Change, Driver, Key, Name, Outcome};
use serde_json::{Value, json};

/// 2026-03-01T00:00:00Z.
const START: Timestamp = Timestamp::constant(1_772_323_200, 0);
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
pub const GPU: &str = "nvidia.com/gpu";
pub const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

pub fn time(second: i64) -> Timestamp {
    START + SignedDuration::from_secs(second)
}

pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// An object in the namespace `team`, if its kind has one. Its UID is its name.
pub fn object(api_version: &str, kind: &str, name: &str, body: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "team", "uid": name});
    let mut object =
        with(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), body);
    if !key_of(&object).kind.is_namespaced() {
        object = with(object, json!({"metadata": {"namespace": null}}));
    }
    object
}

fn key_of(object: &Value) -> Key {
    let text = |it: &Value| it.as_str().unwrap_or_default().to_owned();
    let kind = Kind::of(&text(&object["apiVersion"]), &text(&object["kind"])).or(cron_job_kind());
    let meta = &object["metadata"];
    Name::new(&text(&meta["namespace"]), &text(&meta["name"])).key(kind.expect("a kind"))
}

pub fn node(name: &str, allocatable: Value) -> Value {
    let labels = json!({"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"});
    object(
        "v1",
        "Node",
        name,
        json!({"metadata": {"labels": labels}, "status": {"allocatable": allocatable}}),
    )
}

pub fn queue(gpus: i64) -> Value {
    let flavors = json!([{"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]);
    let spec = json!({"cohortName": "all", "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]});
    object(KUEUE, "ClusterQueue", "q", json!({"spec": spec}))
}

pub fn condition(type_: &str, status: &str, second: i64) -> Value {
    json!({"type": type_, "status": status, "reason": "Any", "message": "", "lastTransitionTime": time(second)})
}

pub fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

/// The Workload of a Job, admitted at a second after some evictions.
pub fn workload(job: &str, admitted: i64, evictions: i64) -> Value {
    let status = json!({
        "admission": {"clusterQueue": "q", "podSetAssignments": [{"name": "main", "flavors": {GPU: "h100"}}]},
        "conditions": [condition("QuotaReserved", "True", admitted), condition("Admitted", "True", admitted)],
        "schedulingStats": {"evictions": [{"reason": "Preempted", "underlyingCause": "", "count": evictions}]},
    });
    let body = json!({"spec": {"podSets": []}, "status": status});
    with(object(KUEUE, "Workload", &format!("job-{job}"), body), owned_by("batch/v1", "Job", job))
}

/// The Workload of a Job that has been evicted for the first time, and has given its quota back.
pub fn evicted(job: &str, second: i64) -> Value {
    let conditions =
        [condition("QuotaReserved", "False", second), condition("Evicted", "True", second)];
    with(workload(job, 0, 1), json!({"status": {"admission": null, "conditions": conditions}}))
}

pub fn pod(name: &str, limits: Value, started: i64) -> Value {
    let spec =
        json!({"nodeName": "n", "containers": [{"name": "main", "resources": {"limits": limits}}]});
    let status =
        json!({"phase": "Running", "conditions": [condition("PodScheduled", "True", started)]});
    object("v1", "Pod", name, json!({"spec": spec, "status": status}))
}

/// A pod of a Job that has a Workload.
pub fn job_pod(job: &str, name: &str, gpus: i64, started: i64) -> Value {
    let named =
        json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": format!("job-{job}")}}});
    with(with(pod(name, json!({GPU: gpus}), started), named), owned_by("batch/v1", "Job", job))
}

pub fn ended(pod: Value, second: i64) -> Value {
    let state = json!({"terminated": {"exitCode": 0, "finishedAt": time(second)}});
    let container = json!({"name": "main", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    with(pod, json!({"status": {"phase": "Succeeded", "containerStatuses": [container]}}))
}

pub struct Cluster {
    pub configuration: Configuration,
    pub trusts_creators: bool,
    pub objects: BTreeMap<Key, Value>,
    /// The reconciler. Absent while it is down.
    pub driver: Option<Box<Driver>>,
    /// How many more writes succeed before the reconciler dies.
    pub writes_left: usize,
    pub warnings: Vec<String>,
    now: i64,
    version: u64,
}

impl Cluster {
    /// A cluster with one Node of 8 GPUs and a queue that owns 2.
    pub fn new(own_settings: Value) -> Self {
        let configuration =
            serde_json::from_value(json!({"quotum": own_settings})).expect("a configuration");
        let (objects, driver, warnings, now, version) = Default::default();
        let mut cluster = Self {
            configuration,
            trusts_creators: true,
            objects,
            driver,
            writes_left: usize::MAX,
            warnings,
            now,
            version,
        };
        cluster.put(node("n", json!({GPU: 8}))).put(queue(2)).start();
        cluster
    }

    pub fn start(&mut self) -> &mut Self {
        let mut driver =
            LedgerReconciler::driver(&self.configuration, self.trusts_creators, time(self.now));
        for watch in driver.reconciler().watches() {
            for object in self.objects.iter().filter(|(key, _)| key.kind == watch.kind) {
                driver.observe(&Object::decode(watch.kind, object.1).expect("it decodes"), None);
            }
        }
        driver.lead();
        self.driver = Some(driver);
        self.write()
    }

    pub fn kill(&mut self) -> &mut Self {
        self.driver = None;
        self
    }

    pub fn put(&mut self, object: Value) -> &mut Self {
        self.store(key_of(&object), Some(object));
        self.write()
    }

    pub fn delete(&mut self, name: &str) -> &mut Self {
        let key = self.objects.keys().find(|it| *it.name.name == *name).expect("it exists").clone();
        self.store(key, None);
        self.write()
    }

    pub fn get(&self, name: &str) -> Value {
        self.objects
            .iter()
            .find(|(key, _)| *key.name.name == *name)
            .map(|(_, it)| it.clone())
            .unwrap_or_default()
    }

    pub fn edit(&mut self, name: &str, patch: Value) -> &mut Self {
        self.put(with(self.get(name), patch))
    }

    /// Lets time pass. The reconciler is woken at each alarm of the last minutes, and before those once an hour.
    pub fn at(&mut self, second: i64) -> &mut Self {
        while self.now < second {
            let alarm = self.driver.as_ref().and_then(|it| it.wake_at());
            let alarm = alarm.map_or(second, |it| it.duration_since(START).as_secs());
            self.now = alarm.max((self.now + HOUR).min(second - 120)).clamp(self.now + 1, second);
            self.write();
        }
        self
    }

    fn store(&mut self, key: Key, object: Option<Value>) {
        self.version += 1;
        let created = self
            .objects
            .remove(&key)
            .map_or(json!(time(self.now)), |it| it["metadata"]["creationTimestamp"].clone());
        let stamp = json!({"metadata": {"resourceVersion": self.version.to_string(), "creationTimestamp": created}});
        self.objects.extend(object.map(|it| (key.clone(), with(it, stamp))));
        match (&mut self.driver, self.objects.get(&key)) {
            (Some(driver), Some(it)) => {
                driver.observe(&Object::decode(key.kind, it).expect("it decodes"), None);
            }
            (Some(driver), None) => driver.forget(&key),
            (None, _) => {}
        }
    }

    fn write(&mut self) -> &mut Self {
        while let Some(driver) = &mut self.driver {
            driver.advance(time(self.now));
            let write = driver.next_write();
            self.warnings.extend(std::iter::from_fn(|| driver.next_warning()).map(|it| it.reason));
            let Some(write) = write else { break };
            if self.writes_left == 0 {
                self.writes_left = usize::MAX;
                return self.kill();
            }
            self.writes_left -= 1;
            driver.settle(&write.target, write.ticket, &Outcome::Superseded);
            let new = match (write.change, self.objects.get(&write.target)) {
                (Change::Create(new), None) => Some(new),
                (Change::Patch(patch), Some(old)) => Some(with(old.clone(), patch)),
                (Change::Delete, Some(_)) => None,
                (change, _) => panic!("{} cannot take {:?}", write.target, change.verb()),
            };
            let stored =
                new.iter().filter_map(|it| serde_json::from_value::<ConfigMap>(it.clone()).ok());
            let bytes: usize = stored
                .flat_map(|it| it.binary_data.unwrap_or_default())
                .map(|(_, it)| it.0.len())
                .sum();
            assert!(bytes < 1_000_000, "{} has {bytes} bytes", write.target);
            self.store(write.target, new);
        }
        self
    }

    pub fn config_maps(&self) -> Vec<ConfigMap> {
        let all = self.objects.iter().filter(|(key, _)| key.kind == Kind::ConfigMap);
        all.map(|(_, it)| serde_json::from_value(it.clone()).expect("a ConfigMap")).collect()
    }

    pub fn records(&self) -> Records {
        Records::read(&self.config_maps())
    }

    /// The stored GPU-hours under some name of their accounts: that name, and the hours owned, borrowed and lost.
    pub fn hours_by(&self, name: impl Fn(&Account) -> String) -> Vec<String> {
        let (records, mut sums) = (self.records(), BTreeMap::<_, UsedTime>::new());
        for row in records.rows_in(&records.span().unwrap_or_default()) {
            *sums.entry(name(&row.account)).or_default() += row.used;
        }
        let line = |(name, it): (String, UsedTime)| {
            let [owned, borrowed, lost] =
                [it.owned(), it.borrowed, it.lost].map(|it| (it.hours() * 1000.0).round() / 1000.0);
            format!("{name}: {owned} {borrowed} {lost}")
        };
        sums.into_iter().map(line).collect()
    }

    pub fn hours(&self) -> Vec<String> {
        self.hours_by(|it| it.queue.to_string())
    }

    /// The gaps, and then the times without a page, in seconds.
    pub fn gaps(&self) -> Vec<(i64, i64)> {
        let records = self.records();
        let span = records.span().unwrap_or_default();
        let all = records.gaps_in(&span).into_iter().chain(records.missing_in(&span));
        all.map(|it| {
            [it.start, it.end].map(|it| it.timestamp().duration_since(START).as_secs()).into()
        })
        .collect()
    }

    pub fn gauge(&self, name: &str) -> f64 {
        let all = self.driver.iter().flat_map(|it| it.reconciler().gauges());
        all.filter(|it| it.name == name).map(|it| it.value).sum()
    }
}
