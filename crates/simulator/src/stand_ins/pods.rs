//! Stand-ins for the kubelet, and for the controllers that make pods which are gated one by one.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::jobs::{self, Serving};
use quotum_api::kueue::names::HOSTNAME_LABEL;
use quotum_api::kueue::names::annotations::{POD_SUSPENDING_PARENT, WORKLOAD};
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_api::{Kind, Object};
use quotum_control::Control;
use quotum_ledger::Millis;
use quotum_reconcile::Key;
use serde_json::{Value, json};

use super::gpu_pods::GpuPods;
use super::job_pods::{self, is_live};
use super::jobs::Timing;
use super::statuses::{self, Progress};
use crate::api_server::asks_for_gpus;
use crate::context::Context;

/// The most pods of one parent. A typing error must not exhaust the memory.
const MAX_PODS: usize = 100_000;

#[derive(Clone, Default)]
pub struct Pods {
    gpu_pods: GpuPods,
    /// The timings of pods and of their parents.
    timings: BTreeMap<Key, Timing>,
    /// The parent that made each pod.
    parents: BTreeMap<Key, Key>,
    /// When a pod succeeds, or has stopped.
    due: BTreeMap<Key, Millis>,
    timers: BTreeSet<(Millis, Key)>,
}

impl Pods {
    pub fn gpu_pods(&self) -> &GpuPods {
        &self.gpu_pods
    }

    /// Stores a new pod, unless the webhook refuses it.
    pub fn create(&mut self, key: Key, object: Value, context: &mut Context) {
        self.gpu_pods.create(key, object, context);
    }

    pub fn adopt(&mut self, key: &Key, timing: Timing) {
        self.timings.insert(key.clone(), timing);
    }

    /// Deletes the pods of a Job that has come to be queued, and returns its timing.
    pub fn hand_back(&mut self, job: &Key, context: &mut Context) -> Option<Timing> {
        for pod in context.store.pods_of(job) {
            self.gpu_pods.forget(&pod);
            self.delete(&pod, context);
        }
        self.timings.remove(job)
    }

    pub fn with_checkpoints(&self) -> usize {
        self.timings.values().filter(|it| it.checkpoint_every.is_some()).count()
    }

    pub fn has_timing(&self, key: &Key) -> bool {
        self.timings.contains_key(key)
    }

    /// Whether a Job is in no queue, and its pods would count against a GPU quota or be queued one by one.
    pub fn are_charged(&self, key: &Key, job: &Value, context: &Context) -> bool {
        let template = &job["spec"]["template"];
        let names_queue =
            || names_queue(template) && is_queued_alone(key, template, context.control);
        (context.webhooks.has_gpu_quota() && asks_for_gpus(template) || names_queue())
            && !context.store.is_from_elsewhere(job)
            && job["spec"]["suspend"] != true
            && context.control.workload_of(key).is_none()
    }

    /// Starts a pod that is in no queue. A pod of a snapshot or of a job stays as it is, unless it is told how long it
    /// runs.
    pub fn run_unqueued(&mut self, key: &Key, context: &mut Context) {
        let is_own = context.store.get(key).is_some_and(|pod| {
            !context.store.is_from_elsewhere(pod)
                && pod["metadata"]["annotations"][WORKLOAD].is_null()
        });
        if is_own || self.timing_of(key).runs_for.is_some() {
            self.run(key, context);
        }
    }

    /// Gives a run time to a pod that has none. Returns whether it can have one: a parent's pods never end.
    pub fn assume_run_time(&mut self, key: &Key, length: Millis, context: &mut Context) -> bool {
        let is_open = !self.parents.contains_key(key) && self.timing_of(key).runs_for.is_none();
        if is_open {
            self.timings.entry(key.clone()).or_default().runs_for = Some(length);
            if context.store.get(key).is_some_and(|pod| pod["status"]["phase"] == "Running") {
                self.run(key, context);
            }
        }
        is_open
    }

    pub fn has_run_time(&self, key: &Key) -> bool {
        self.timing_of(key).runs_for.is_some()
    }

    pub fn stop_at_once(&mut self, context: &Context) {
        self.timings.values_mut().for_each(|it| it.stops_in = Millis::ZERO);
        let is_stopping = |key: &&Key| !context.store.get(key).is_some_and(is_live);
        for key in self.due.keys().filter(is_stopping).cloned().collect::<Vec<_>>() {
            self.set_timer(&key, Some(context.clock.now));
        }
    }

    pub fn last_timer(&self) -> Option<Millis> {
        self.timers.last().map(|(at, _)| *at)
    }

    pub fn next_timer(&self) -> Option<Millis> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// Starts a pod once it has no scheduling gates.
    pub fn run(&mut self, key: &Key, context: &mut Context) {
        let Some(pod) =
            context.store.get(key).filter(|pod| !self.due.contains_key(key) && is_live(pod))
        else {
            return;
        };
        if pod["spec"]["schedulingGates"].as_array().is_some_and(|gates| !gates.is_empty()) {
            return;
        }
        let since = context.clock.read(&pod["status"]["startTime"]).unwrap_or(context.clock.now);
        let ends = self.timing_of(key).runs_for.map(|length| context.clock.now.max(since + length));
        let host = pod["spec"]["nodeSelector"][HOSTNAME_LABEL].clone();
        if pod["status"]["phase"] != "Running" {
            job_pods::mark_running(key, context);
            if host.is_string() {
                context.store.patch(key, json!({"spec": {"nodeName": host}}), context.clock);
            }
        }
        self.gpu_pods.start(key, context);
        self.set_timer(key, ends);
    }

    /// Makes a pod start again from the beginning, once its job has nodes.
    pub fn restart(&mut self, key: &Key, has_lost_node: bool, context: &mut Context) {
        self.set_timer(key, None);
        job_pods::restart(key, has_lost_node, context);
    }

    pub fn delete(&mut self, key: &Key, context: &mut Context) {
        let is_running = context
            .store
            .get(key)
            .is_some_and(|pod| is_live(pod) && pod["status"]["phase"] == "Running");
        let stops_in =
            Some(self.timing_of(key).stops_in).filter(|it| is_running && *it > Millis::ZERO);
        if let Some(wait) = stops_in {
            let grace =
                json!({"metadata": {"deletionGracePeriodSeconds": wait.seconds() as i64 + 1}});
            context.store.patch(key, grace, context.clock);
        }
        self.set_timer(key, stops_in.map(|wait| context.clock.now + wait));
        context.store.delete(key, stops_in.is_some(), context.clock);
    }

    /// Fires one timer that is due. Returns whether there was any.
    pub fn fire_timer(&mut self, context: &mut Context) -> bool {
        let Some((_, key)) =
            self.timers.first().filter(|(at, _)| *at <= context.clock.now).cloned()
        else {
            return false;
        };
        self.set_timer(&key, None);
        match context.store.get(&key).map(is_live) {
            Some(true) => {
                let status = json!({"phase": "Succeeded", "conditions": null});
                context.store.patch_status(&key, status, context.clock);
                self.gpu_pods.finish(&key, context);
                let job = self.parents.get(&key).filter(|it| it.kind == Kind::Job);
                let is_over = |pod: &Key| !context.store.get(pod).is_some_and(is_live);
                if let Some(job) = job.filter(|job| context.store.pods_of(job).iter().all(is_over))
                {
                    statuses::report(
                        job,
                        Progress::Succeeded { at: &context.clock.text() },
                        context,
                    );
                }
            }
            _ => context.store.delete(&key, false, context.clock),
        }
        true
    }

    /// Lets the parent of a deleted pod create a replacement.
    pub fn replace(&mut self, key: &Key, context: &mut Context) {
        self.set_timer(key, None);
        self.gpu_pods.remove(key, context);
        if let Some(parent) = self.parents.remove(key) {
            self.sync_pods(&parent, context);
        }
    }

    /// Gives a parent the pods that it asks for, and no others.
    pub fn sync_pods(&mut self, key: &Key, context: &mut Context) {
        if !self.has_timing(key) {
            return;
        }
        let Some(parent) = context.store.get(key) else { return };
        let mut wanted = pods_of(key, parent, context);
        for pod in context.store.pods_of(key) {
            self.parents.insert(pod.clone(), key.clone());
            if wanted.remove(&pod).is_none() && context.store.get(&pod).is_some_and(is_live) {
                self.delete(&pod, context);
            }
        }
        for (pod, mut object) in wanted
            .into_iter()
            .filter(|(pod, _)| context.store.get(pod).is_none())
            .collect::<Vec<_>>()
        {
            let (configuration, class) = (
                context.control.configuration(),
                context.control.catalog().default_priority_class(),
            );
            if is_queued(&object) {
                jobs::prepare(Kind::Pod, &mut object, configuration, None, class);
            } else if is_queued_alone(key, &object, context.control) {
                let default_queue = context.control.catalog().default_queue(&key.name.namespace);
                jobs::prepare(Kind::Pod, &mut object, configuration, default_queue.as_ref(), class);
            }
            self.parents.insert(pod.clone(), key.clone());
            self.gpu_pods.create(pod, object, context);
        }
    }

    fn timing_of(&self, pod: &Key) -> Timing {
        self.timings.get(self.parents.get(pod).unwrap_or(pod)).copied().unwrap_or_default()
    }

    fn set_timer(&mut self, key: &Key, at: Option<Millis>) {
        if let Some(old) = self.due.remove(key) {
            self.timers.remove(&(old, key.clone()));
        }
        if let Some(at) = at {
            self.due.insert(key.clone(), at);
            self.timers.insert((at, key.clone()));
        }
    }
}

fn is_queued(template: &Value) -> bool {
    !template["metadata"]["annotations"][POD_SUSPENDING_PARENT].is_null()
}

fn names_queue(template: &Value) -> bool {
    !template["metadata"]["labels"][QUEUE_NAME].is_null()
}

/// Whether the pod integration queues each pod of a parent that is not queued itself.
fn is_queued_alone(parent: &Key, template: &Value, control: &Control) -> bool {
    let (configuration, namespace) = (control.configuration(), &parent.name.namespace);
    let is_taken_unnamed = || {
        !configuration.queues_kind(parent.kind)
            && (configuration.manage_jobs_without_queue_name
                || control.catalog().default_queue(namespace).is_some())
    };
    configuration.queues_kind(Kind::Pod)
        && control.catalog().manages_jobs_in(namespace)
        && (names_queue(template) || is_taken_unnamed())
}

/// A parent's pod templates, each with its number of pods.
fn templates_of(key: &Key, parent: &Value) -> Vec<(Value, u64)> {
    let spec = &parent["spec"];
    match Object::decode(key.kind, parent) {
        Ok(Object::Custom(parent)) => {
            let sets = parent.pod_sets().unwrap_or_default().into_iter();
            sets.map(|set| (set.written, set.count.into())).collect()
        }
        _ if spec["suspend"] == true => Vec::new(),
        _ => {
            let counts =
                [&spec["parallelism"], &spec["completions"]].into_iter().filter_map(Value::as_u64);
            vec![(spec["template"].clone(), counts.min().unwrap_or(1))]
        }
    }
}

/// The pods that a parent should have, leaving out those that nothing gates.
fn pods_of(key: &Key, parent: &Value, context: &Context) -> BTreeMap<Key, Value> {
    let mut sets = templates_of(key, parent);
    sets.retain(|(template, _)| {
        is_queued(template)
            || is_queued_alone(key, template, context.control)
            || (context.webhooks.has_gpu_quota() && asks_for_gpus(template))
    });
    if sets.iter().all(|(_, count)| *count == 0) {
        return BTreeMap::new();
    }
    let has_replicas = key.kind.serving() == Some(Serving::EachReplica);
    let replicas = if has_replicas { parent["spec"]["replicas"].as_u64().unwrap_or(1) } else { 1 };
    let owner = json!([{
        "apiVersion": key.kind.api_version(), "kind": key.kind.name(), "name": key.name.name,
        "uid": parent["metadata"]["uid"], "controller": true,
    }]);
    let templates =
        || sets.iter().flat_map(|(template, count)| (0..*count).map(move |_| template)).enumerate();
    let pods = (0..replicas)
        .flat_map(|replica| templates().map(move |(index, template)| (replica, index, template)));
    let pods = pods.take(MAX_PODS).map(|(replica, index, template)| {
        let own = &key.name.name;
        let (name, labels) = match has_replicas {
            true => (format!("{own}-{replica}-{index}"), json!({
                "leaderworkerset.sigs.k8s.io/name": own,
                "leaderworkerset.sigs.k8s.io/group-index": replica.to_string(),
                "leaderworkerset.sigs.k8s.io/worker-index": index.to_string(),
            })),
            false => (format!("{own}-{index}"), json!({"apps.kubernetes.io/pod-index": index.to_string()})),
        };
        let metadata = json!({"name": name, "namespace": key.name.namespace, "labels": labels, "ownerReferences": owner});
        let mut pod = template.clone();
        json_patch::merge(&mut pod, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
        (key.name.sibling(&name).key(Kind::Pod), pod)
    });
    pods.collect()
}
