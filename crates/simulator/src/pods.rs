//! Stand-ins for the kubelet of queued pods, and for the controllers that make a server's pods.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::jobs::{self, CustomJob, Serving};
use quotum_api::kueue::names::HOSTNAME_LABEL;
use quotum_api::kueue::names::annotations::POD_SUSPENDING_PARENT;
use quotum_api::{Kind, Object};
use quotum_control::{Change, Key};
use serde_json::{Value, json};

use crate::clock::Millis;
use crate::owners::{Pace, Stage};

/// A typing error must not exhaust the memory.
const MAX_PODS: usize = 100_000;

#[derive(Default)]
pub struct Pods {
    /// Of pods and of servers.
    paces: BTreeMap<Key, Pace>,
    /// The server that made each pod.
    makers: BTreeMap<Key, Key>,
    /// When a pod succeeds, or has stopped.
    due: BTreeMap<Key, Millis>,
    timers: BTreeSet<(Millis, Key)>,
}

impl Pods {
    pub fn adopt(&mut self, key: &Key, pace: Pace) {
        self.paces.insert(key.clone(), pace);
    }

    pub fn next_timer(&self) -> Option<Millis> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// Starts a pod that has lost its gates.
    pub fn run(&mut self, key: &Key, stage: &mut Stage) {
        let Some(pod) =
            stage.store.get(key).filter(|pod| !self.due.contains_key(key) && is_live(pod))
        else {
            return;
        };
        if pod["spec"]["schedulingGates"].as_array().is_some_and(|gates| !gates.is_empty()) {
            return;
        }
        let since = stage.clock.read(&pod["status"]["startTime"]).unwrap_or(stage.clock.now);
        let ends = self.pace_of(key).runs_for.map(|length| stage.clock.now.max(since + length));
        let host = pod["spec"]["nodeSelector"][HOSTNAME_LABEL].clone();
        if pod["status"]["phase"] != "Running" {
            let conditions = json!([{"type": "Ready", "status": "True"}]);
            let status = json!({"phase": "Running", "startTime": stage.clock.text(), "conditions": conditions});
            stage.store.write(key, Change::PatchStatus(status), stage.clock);
            if host.is_string() {
                stage.store.write(
                    key,
                    Change::Patch(json!({"spec": {"nodeName": host}})),
                    stage.clock,
                );
            }
        }
        self.set_timer(key, ends);
    }

    pub fn delete(&mut self, key: &Key, stage: &mut Stage) {
        let is_running = stage
            .store
            .get(key)
            .is_some_and(|pod| is_live(pod) && pod["status"]["phase"] == "Running");
        let stops_in = Some(self.pace_of(key).stops_in).filter(|it| is_running && *it > 0);
        if let Some(wait) = stops_in {
            let grace = json!({"metadata": {"deletionGracePeriodSeconds": wait / 1000 + 1}});
            stage.store.write(key, Change::Patch(grace), stage.clock);
        }
        self.set_timer(key, stops_in.map(|wait| stage.clock.now + wait));
        stage.store.delete(key, stops_in.is_some(), stage.clock);
    }

    /// Fires one timer that is due. Returns whether there was any.
    pub fn fire(&mut self, stage: &mut Stage) -> bool {
        let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= stage.clock.now).cloned()
        else {
            return false;
        };
        self.set_timer(&key, None);
        match stage.store.get(&key).map(is_live) {
            Some(true) => {
                let status = json!({"phase": "Succeeded", "conditions": null});
                stage.store.write(&key, Change::PatchStatus(status), stage.clock);
            }
            _ => stage.store.delete(&key, false, stage.clock),
        }
        true
    }

    /// A pod that has gone is made again.
    pub fn replace(&mut self, key: &Key, stage: &mut Stage) {
        self.set_timer(key, None);
        if let Some(server) = self.makers.remove(key) {
            self.serve(&server, stage);
        }
    }

    /// Gives a server the pods that it asks for, and no others.
    pub fn serve(&mut self, key: &Key, stage: &mut Stage) {
        let object = stage.store.get(key).filter(|_| self.paces.contains_key(key));
        let Some(Ok(Object::Custom(server))) = object.map(|it| Object::decode(key.kind, it)) else {
            return;
        };
        let mut wanted = pods_of(key, &server);
        for pod in stage.store.pods_of(key) {
            self.makers.insert(pod.clone(), key.clone());
            if wanted.remove(&pod).is_none() && stage.store.get(&pod).is_some_and(is_live) {
                self.delete(&pod, stage);
            }
        }
        for (pod, mut object) in
            wanted.into_iter().filter(|(pod, _)| stage.store.get(pod).is_none()).collect::<Vec<_>>()
        {
            jobs::prepare(Kind::Pod, &mut object, stage.control.configuration(), false);
            self.makers.insert(pod.clone(), key.clone());
            stage.store.create(pod, object, stage.clock);
        }
    }

    fn pace_of(&self, pod: &Key) -> Pace {
        self.paces.get(self.makers.get(pod).unwrap_or(pod)).copied().unwrap_or_default()
    }

    fn set_timer(&mut self, key: &Key, at: Option<Millis>) {
        if let Some(old) = self.due.remove(key) {
            self.timers.remove(&(old, key.clone()));
        }
        self.due.extend(at.map(|at| (key.clone(), at)));
        self.timers.extend(at.map(|at| (at, key.clone())));
    }
}

fn is_live(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

/// None, unless it is queued.
fn pods_of(key: &Key, server: &CustomJob) -> BTreeMap<Key, Value> {
    let mut sets = server.pod_sets().unwrap_or_default();
    sets.retain(|set| !set.written["metadata"]["annotations"][POD_SUSPENDING_PARENT].is_null());
    let has_replicas = server.kind.serving == Some(Serving::EachReplica);
    let replicas =
        if has_replicas { server.value["spec"]["replicas"].as_u64().unwrap_or(1) } else { 1 };
    let owner = json!([{
        "apiVersion": key.kind.api_version(), "kind": key.kind.name(), "name": key.name.name,
        "uid": server.metadata.uid, "controller": true,
    }]);
    let templates = || sets.iter().flat_map(|set| (0..set.count).map(|_| &set.written)).enumerate();
    let pods = (0..replicas)
        .take_while(|_| templates().next().is_some())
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
