//! Machines from the objects of a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::meta::annotation;
use quotum_api::mokka::names::annotations::ASSIGNMENT;
use quotum_api::{Kind, Object};
use quotum_client::{ApiServer, WatchEvent, Watches};
use quotum_fleet::{Assignment, Declared, Slot, is_virtual_node};
use quotum_reconcile::{Crd, Key, Name, Watch};
use tracing::warn;

use crate::Nodes;
use crate::outlet::{Hosts, Outlet};

/// What the agent watches. It writes nothing.
fn watches(nodes: &Nodes) -> Vec<Watch> {
    let mokka = |kind| Watch::all(kind).crd(Crd::Prerequisite);
    let nodes = match nodes {
        Nodes::One(name) => Watch::named(Kind::Node, name.clone()),
        _ => Watch::all(Kind::Node),
    };
    vec![
        mokka(Kind::SgpuInventory),
        mokka(Kind::SgpuRackProfile),
        mokka(Kind::SgpuRuntimePolicy),
        nodes,
    ]
}

pub async fn follow(
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    nodes: Nodes,
    outlet: Outlet,
) -> Result<()> {
    let mut watches = Watches::new(ApiServer::connect(kubeconfig, context).await?, "");
    let wants_only_virtual = matches!(nodes, Nodes::Virtual);
    let mut view = View { wants_only_virtual, is_stale: true, ..View::default() };
    if let Nodes::One(name) = &nodes {
        view.hosts.extend(outlet.left_behind().map(|it| (name.as_str().into(), Arc::new(it))));
    }
    let declared = self::watches(&nodes);
    loop {
        watches.follow(&declared);
        if watches.are_complete() && view.catch_up() {
            outlet.publish(&view.hosts)?;
        }
        let Some(first) = watches.next().await else { return Ok(()) };
        let unread = std::iter::from_fn(|| watches.next_unread());
        [first].into_iter().chain(unread).for_each(|event| view.read(event));
    }
}

#[derive(Default)]
struct View {
    wants_only_virtual: bool,
    declared: Declared,
    /// The key of everything in `declared` and `slots`, to tell what a fresh list lacks.
    known: BTreeSet<Key>,
    slots: BTreeMap<Arc<str>, Slot>,
    hosts: Hosts,
    is_stale: bool,
    have_nodes_moved: bool,
    has_missed_a_crd: bool,
}

impl View {
    fn read(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Changed(object, problem) => {
                let name = Name::of(object.metadata());
                self.known.insert(name.key(object.kind()));
                match &object {
                    Object::Node(node) => self.seat(&name, self.slot_of(&node.metadata)),
                    _ => self.is_stale |= self.declared.observe(&object, problem.as_ref()),
                }
            }
            WatchEvent::Deleted(kind, name) => self.forget(&name.key(kind)),
            WatchEvent::Listed(kind, names) => {
                let gone =
                    self.known.iter().filter(|it| it.kind == kind && !names.contains(&it.name));
                gone.cloned().collect::<Vec<_>>().iter().for_each(|key| self.forget(key));
            }
            WatchEvent::NotInstalled(kind) if !self.has_missed_a_crd => {
                self.has_missed_a_crd = true;
                warn!(%kind, "waiting for the CRD; `quotum manifests --crds` prints it");
            }
            // The machines stay as they were last seen, and the log names a watch that fails.
            _ => {}
        }
    }

    fn forget(&mut self, key: &Key) {
        self.known.remove(key);
        match key.kind {
            Kind::Node => self.seat(&key.name, None),
            kind => self.is_stale |= self.declared.forget(kind, &key.name.name),
        }
    }

    fn slot_of(&self, node: &ObjectMeta) -> Option<Slot> {
        let assignment = Assignment::parse(annotation(node, ASSIGNMENT)?, node.uid.as_ref()?)?;
        (!self.wants_only_virtual || is_virtual_node(node)).then(|| assignment.slot())
    }

    fn seat(&mut self, node: &Name, slot: Option<Slot>) {
        self.have_nodes_moved |= self.slots.get(&node.name) != slot.as_ref();
        match slot {
            Some(slot) => self.slots.insert(node.name.clone(), slot),
            None => self.slots.remove(&node.name),
        };
    }

    /// Brings `hosts` up to date, and returns whether it may have changed. While its inventory or profile is invalid, a
    /// Node keeps the machine that it had, as it keeps its binding.
    fn catch_up(&mut self) -> bool {
        let is_stale = std::mem::take(&mut self.is_stale);
        if !std::mem::take(&mut self.have_nodes_moved) && !is_stale {
            return false;
        }
        let (machines, mut earlier) = (self.declared.machines(), std::mem::take(&mut self.hosts));
        for (node, slot) in &self.slots {
            let machine = match earlier.remove(node).filter(|it| it.slot == *slot) {
                Some(machine) if !is_stale => Some(machine),
                earlier => machines.get(slot).map(Arc::new).or(earlier),
            };
            self.hosts.extend(machine.map(|machine| (node.clone(), machine)));
        }
        true
    }
}
