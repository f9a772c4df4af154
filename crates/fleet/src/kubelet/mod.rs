//! Acts as the kubelet of every virtual Node: heartbeats, and pods that run no program.
//!
//! It is a reconciler of its own so that heartbeats never queue behind many racks, and because the
//! simulator has no use for it: there, no heartbeat is missed and jobs have no pods.

mod pods;

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use quotum_api::annotations::VIRTUAL_NODES;
use quotum_api::meta::annotation;
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::{
    Change, Context, Crd, Driver, Key, Name, Outcome, Reconciler, Step, Verb, Watch, in_namespace,
};
use serde_json::json;

use crate::reconciler::{is_virtual_node, ready_condition};
use pods::{PodRecord, Timing};

const LEASE_NAMESPACE: &str = "kube-node-lease";
const LEASE_SECONDS: i64 = 40;
const HEARTBEAT: SignedDuration = SignedDuration::from_secs(10);

/// The kubelet of the Nodes that [`crate::FleetReconciler`] makes.
#[derive(Clone, Default)]
pub struct KubeletReconciler {
    has_virtual_inventory: bool,
    has_virtual_node: bool,
    /// Every Node, with `None` for a real one.
    nodes: HashMap<Name, Option<VirtualNode>>,
    /// The pods that are bound, but not to a Node that is known to be real.
    pods: BTreeMap<Name, PodRecord>,
    /// The timings of the Jobs that give one.
    timings: HashMap<Name, Timing>,
}

#[derive(Clone)]
struct VirtualNode {
    uid: String,
    is_ready: bool,
    next_heartbeat: Timestamp,
}

impl KubeletReconciler {
    pub fn driver(now: Timestamp) -> Box<Driver> {
        Box::new(Driver::new(KubeletReconciler::default(), now))
    }
}

impl Reconciler for KubeletReconciler {
    fn watches(&self) -> Vec<Watch> {
        use Verb::{Delete, PatchStatus};
        let has_nodes = self.has_virtual_inventory && self.has_virtual_node;
        vec![
            Watch::all(Kind::SgpuInventory).crd(Crd::Prerequisite),
            Watch::all(Kind::Node).when(self.has_virtual_inventory).writes(&[PatchStatus]),
            Watch::all(Kind::Job).when(has_nodes),
            Watch::all(Kind::Pod).when(has_nodes).writes(&[PatchStatus, Delete]),
        ]
    }

    fn observe(
        &mut self,
        key: &Key,
        object: &Object,
        _: Option<&Problem>,
        context: &mut Context,
    ) -> bool {
        let name = &key.name;
        match object {
            Object::SgpuInventory(it) => {
                self.has_virtual_inventory |=
                    annotation(&it.metadata, VIRTUAL_NODES) == Some("true");
                false
            }
            Object::Node(node) => {
                self.set_node(name, node, context);
                true
            }
            Object::Job(job) => {
                let timing = Timing::of(&job.metadata);
                let is_given = timing != Timing::default();
                if is_given && self.timings.insert(name.clone(), timing) != Some(timing) {
                    let pods = in_namespace(&self.pods, &name.namespace);
                    let its = pods.filter(|(_, pod)| pod.job.as_ref() == Some(name));
                    its.for_each(|(pod, _)| context.mark(Kind::Pod, pod));
                }
                is_given
            }
            Object::Pod(pod) => {
                let record = PodRecord::of(name, pod)
                    .filter(|it| !matches!(self.nodes.get(&it.node), Some(None)));
                let Some(record) = record else { return false };
                self.pods.insert(name.clone(), record);
                context.mark(Kind::Pod, name);
                true
            }
            _ => false,
        }
    }

    fn forget(&mut self, Key { kind, name }: &Key, _: &mut Context) {
        match kind {
            Kind::Node => _ = self.nodes.remove(name),
            Kind::Job => _ = self.timings.remove(name),
            _ => _ = self.pods.remove(name),
        }
    }

    fn step(&mut self, key: &Key, context: &mut Context) -> Option<Step> {
        match key.kind {
            Kind::Lease => self.heartbeat(key, context),
            Kind::Node => {
                self.nodes.get(&key.name)?.as_ref().filter(|node| !node.is_ready)?;
                Some(
                    Change::PatchStatus(json!({"conditions": [ready_condition(context.now)]}))
                        .into(),
                )
            }
            _ => {
                let pod = self.pods.get(&key.name)?;
                self.nodes.get(&pod.node)?.as_ref()?;
                let inherited = pod.job.as_ref().and_then(|job| self.timings.get(job));
                pod.step(key, inherited.copied().unwrap_or_default(), context).map(Step::from)
            }
        }
    }

    /// Whether the write was to a Lease. Leases are not watched, and a heartbeat that fails is followed by the next.
    fn is_final(&mut self, target: &Key, _: &Outcome, _: Timestamp) -> bool {
        target.kind == Kind::Lease
    }
}

impl KubeletReconciler {
    fn set_node(&mut self, name: &Name, node: &Node, context: &mut Context) {
        if !is_virtual_node(&node.metadata) {
            self.nodes.insert(name.clone(), None);
            return;
        }
        let mut conditions = node.status.iter().flat_map(|it| it.conditions.iter().flatten());
        let is_ready = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
        if let Some(Some(known)) = self.nodes.get_mut(name) {
            known.is_ready = is_ready;
        } else {
            let uid = node.metadata.uid.clone().unwrap_or_default();
            self.nodes.insert(
                name.clone(),
                Some(VirtualNode { uid, is_ready, next_heartbeat: context.now }),
            );
            self.has_virtual_node = true;
            context.mark(Kind::Lease, &Name::new(LEASE_NAMESPACE, &name.name));
            let early = self.pods.iter().filter(|(_, pod)| pod.node == *name);
            early.for_each(|(pod, _)| context.mark(Kind::Pod, pod));
        }
        context.mark(Kind::Node, name);
    }

    fn heartbeat(&mut self, lease: &Key, context: &mut Context) -> Option<Step> {
        let name = &*lease.name.name;
        let node = self.nodes.get_mut(&Name::global(name))?.as_mut()?;
        if node.next_heartbeat > context.now {
            context.work_queue.set_alarm(lease.clone(), node.next_heartbeat);
            return None;
        }
        node.next_heartbeat = context.now.saturating_add(HEARTBEAT).ok()?;
        let owner = json!({"apiVersion": Kind::Node.api_version(), "kind": Kind::Node.name(), "name": name, "uid": node.uid});
        let object = json!({
            "apiVersion": Kind::Lease.api_version(),
            "kind": Kind::Lease.name(),
            "metadata": {"namespace": LEASE_NAMESPACE, "name": name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": format!("{:.6}", context.now)},
        });
        Some(Change::Overwrite(object).into())
    }
}
