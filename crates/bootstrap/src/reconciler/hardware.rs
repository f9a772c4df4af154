//! What the Nodes offer, less what DaemonSets take, and with short losses passed over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use quotum_api::pod::{has_ended, phase};
use quotum_api::{Kind, Object};
use quotum_engine::{Node, NodeFilter};
use quotum_pods::{
    Limits, NODE_NAME_FIELD, PodResources, ResourceList, hard_taint, node_filter, resource_list,
};
use quotum_reconcile::{Key, Name};

use crate::{Amounts, Machine, Offer, Plan, Settings, Taint};

/// The prefix of the taints that the DaemonSet controller tolerates for every pod that it makes.
const CONDITION_TAINTS: &str = "node.kubernetes.io/";

#[derive(Clone, Default)]
struct NodeRecord {
    /// The machine as last seen, and the Node as a DaemonSet's filter sees it. Absent once the Node is deleted.
    seen: Option<(Machine, Node)>,
    counted: Option<Machine>,
    taken: Amounts,
}

#[derive(Clone, PartialEq)]
struct DaemonPod {
    node: Arc<str>,
    set: Name,
    requests: Amounts,
}

/// The Nodes, and what DaemonSets take of each.
#[derive(Clone, Default)]
pub struct Hardware {
    nodes: BTreeMap<Arc<str>, NodeRecord>,
    daemon_sets: BTreeMap<Name, (NodeFilter, Amounts)>,
    pods: HashMap<Name, DaemonPod>,
    pods_on: HashMap<Arc<str>, BTreeSet<Name>>,
    stale: BTreeSet<Arc<str>>,
    /// The Nodes that offer less than is counted, each with the time since which it has.
    losing: BTreeMap<Arc<str>, Timestamp>,
}

impl Hardware {
    pub const KINDS: [Kind; 3] = [Kind::Node, Kind::DaemonSet, Kind::Pod];

    /// The plan for the Nodes as they are at one moment.
    pub fn plan_for<'a>(objects: impl Iterator<Item = &'a Object>, settings: &Settings) -> Plan {
        let mut hardware = Self::default();
        objects.for_each(|it| _ = hardware.observe(&Name::of(it.metadata()), it));
        hardware.settle(settings, Timestamp::UNIX_EPOCH);
        hardware.plan(settings)
    }

    /// Takes in an object, and returns whether it is of use.
    pub(super) fn observe(&mut self, name: &Name, object: &Object) -> bool {
        match object {
            Object::Node(node) => self.set_node(&name.name, Some(digest(name, node))),
            Object::DaemonSet(set) => {
                let pod = set.spec.as_ref().and_then(|it| it.template.spec.as_ref());
                self.set_daemon_set(name, pod.map(|it| (node_filter(it), requests(it))));
            }
            Object::Pod(pod) => {
                let Some(pod) = daemon_pod(name, pod) else { return false };
                self.set_pod(name, Some(pod));
            }
            _ => return false,
        }
        true
    }

    pub(super) fn forget(&mut self, Key { kind, name }: &Key) {
        match kind {
            Kind::Node => self.set_node(&name.name, None),
            Kind::DaemonSet => self.set_daemon_set(name, None),
            _ => self.set_pod(name, None),
        }
    }

    fn set_node(&mut self, name: &Arc<str>, seen: Option<(Machine, Node)>) {
        let record = self.nodes.entry(name.clone()).or_default();
        if record.seen != seen {
            record.seen = seen;
            self.stale.insert(name.clone());
        }
    }

    fn set_daemon_set(&mut self, name: &Name, set: Option<(NodeFilter, Amounts)>) {
        if self.daemon_sets.get(name) != set.as_ref() {
            self.daemon_sets.remove(name);
            self.daemon_sets.extend(set.map(|it| (name.clone(), it)));
            self.stale.extend(self.nodes.keys().cloned());
        }
    }

    fn set_pod(&mut self, name: &Name, pod: Option<DaemonPod>) {
        if self.pods.get(name) == pod.as_ref() {
            return;
        }
        if let Some(DaemonPod { node, .. }) = self.pods.remove(name) {
            if self.pods_on.get_mut(&node).is_some_and(|it| it.remove(name) && it.is_empty()) {
                self.pods_on.remove(&node);
            }
            self.stale.insert(node);
        }
        if let Some(pod) = pod {
            self.pods_on.entry(pod.node.clone()).or_default().insert(name.clone());
            self.stale.insert(pod.node.clone());
            self.pods.insert(name.clone(), pod);
        }
    }

    /// When the oldest loss of capacity will have lasted long enough for quota to shrink.
    pub(super) fn next_shrink(&self, settings: &Settings) -> Option<Timestamp> {
        self.losing.values().min()?.checked_add(settings.shrink_after).ok()
    }

    /// Brings what is counted up to date, and returns whether that changed it.
    pub(super) fn settle(&mut self, settings: &Settings, now: Timestamp) -> bool {
        let has_lasted = |since: Timestamp| now.duration_since(since) >= settings.shrink_after;
        let due = self.losing.iter().filter(|(_, since)| has_lasted(**since));
        self.stale.extend(due.map(|(name, _)| name.clone()));
        let mut has_changed = false;
        while let Some(name) = self.stale.pop_first() {
            let Some(old) = self.nodes.remove(&name) else { continue };
            let seen = old.seen.as_ref().map(|(machine, _)| machine);
            let since = self.losing.remove(&name).unwrap_or(now);
            let made_good = old.counted.as_ref().and_then(|earlier| {
                if has_lasted(since) {
                    return None;
                }
                let gone = || Machine { is_ready: false, ..earlier.clone() };
                seen.cloned().unwrap_or_else(gone).made_good(earlier, settings)
            });
            if made_good.is_some() {
                self.losing.insert(name.clone(), since);
            }
            let counted = made_good.or_else(|| seen.cloned());
            let taken = match &old.seen {
                Some((_, node)) => self.taken_of(&name, node),
                None => old.taken.clone(),
            };
            has_changed |= counted != old.counted || taken != old.taken;
            if counted.is_some() {
                self.nodes.insert(name, NodeRecord { seen: old.seen, counted, taken });
            }
        }
        has_changed
    }

    /// What DaemonSets take of a Node. Each takes what its pod on the Node asks for or, before there is one, what its
    /// template does.
    fn taken_of(&self, name: &str, node: &Node) -> Amounts {
        let bound = self.daemon_sets.iter().filter(|(_, it)| it.0.exclusion(node).is_none());
        let mut by_set: BTreeMap<_, _> = bound.map(|(set, it)| (set, &it.1)).collect();
        let pods = self.pods_on.get(name).into_iter().flatten().filter_map(|it| self.pods.get(it));
        by_set.extend(pods.map(|it| (&it.set, &it.requests)));
        let mut taken = Amounts::new();
        for (resource, amount) in by_set.into_values().flatten() {
            *taken.entry(resource.clone()).or_default() += amount;
        }
        taken
    }

    pub(super) fn plan(&self, settings: &Settings) -> Plan {
        let offers = self
            .nodes
            .values()
            .filter_map(|it| Some(Offer { machine: it.counted.as_ref()?, taken: &it.taken }));
        Plan::new(offers, settings)
    }
}

fn digest(name: &Name, node: &core::Node) -> (Machine, Node) {
    let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
    let hard = spec.iter().flat_map(|it| &it.taints).flatten().filter_map(hard_taint);
    let hard: Vec<_> = hard.collect();
    let taints = hard.iter().map(|it| Taint { key: it.key.clone(), value: it.value.clone() });
    let mut conditions = status.iter().flat_map(|it| &it.conditions).flatten();
    let mut labels = node.metadata.labels.clone().unwrap_or_default();
    let read = labels.iter().filter(|(key, _)| Machine::reads_label(key));
    let machine = Machine {
        labels: read.map(|(key, value)| (key.clone(), value.clone())).collect(),
        taints: taints.filter(|it| !it.is_echo()).collect(),
        allocatable: status.map(|it| amounts(resource_list(&it.allocatable))).unwrap_or_default(),
        is_ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
        is_cordoned: spec.is_some_and(|it| it.unschedulable == Some(true)),
    };
    labels.insert(NODE_NAME_FIELD.into(), name.name.to_string());
    let target = Node {
        labels: labels.into_iter().collect(),
        taints: hard.into_iter().filter(|it| !it.key.starts_with(CONDITION_TAINTS)).collect(),
        allocatable: Default::default(),
        is_usable: true,
        is_ready: true,
    };
    (machine, target)
}

fn daemon_pod(name: &Name, pod: &core::Pod) -> Option<DaemonPod> {
    let mut owners = pod.metadata.owner_references.iter().flatten();
    let set = name.sibling(&owners.find(|it| it.kind == Kind::DaemonSet.name())?.name);
    if has_ended(phase(pod)) {
        return None;
    }
    let spec = pod.spec.as_ref()?;
    Some(DaemonPod { node: spec.node_name.as_deref()?.into(), set, requests: requests(spec) })
}

fn requests(pod: &core::PodSpec) -> Amounts {
    amounts(PodResources::of(pod).with_defaults(&Limits::default(), None).total())
}

fn amounts(list: ResourceList) -> Amounts {
    let all = list.into_iter().map(|(resource, it)| (resource, i128::from(it.ceil_milli())));
    all.filter(|(_, amount)| *amount > 0).collect()
}
