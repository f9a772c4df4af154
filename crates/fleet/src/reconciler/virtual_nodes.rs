//! Nodes that have no machine. Each is named after its slot, and is made and deleted with it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::kueue::names::{HOSTNAME_LABEL, OS_LABEL};
use quotum_api::mokka::names::labels::{ASSIGNED, CLIQUE, ELIGIBLE};
use quotum_reconcile::{Change, Name, Step};
use serde_json::{Map, Value, json};

use super::FleetReconciler;
use super::groups::RackLocation;
use super::plan::Disposition;
use super::projection::resource_list;
use super::rack_writes::{inventory_of, owner_reference, rack_labels};
use crate::labels::{VIRTUAL_NODE, describes_hardware};
use crate::{Group, Profile};

const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
const MAX_LABEL_LENGTH: usize = 63;
/// The cores for each GPU where the profile gives no host. There are enough that GPUs run out first.
const CORES_PER_GPU: i64 = 32;
const BYTES_PER_GPU: i64 = 256 << 30;

pub fn is_virtual_node(node: &ObjectMeta) -> bool {
    inventory_of(node).is_some()
}

pub(crate) fn ready_condition(since: Timestamp) -> Value {
    let since = format!("{since:.0}");
    json!({
        "type": "Ready", "status": "True", "reason": "KubeletReady", "message": "quotum plays the kubelet",
        "lastHeartbeatTime": since, "lastTransitionTime": since,
    })
}

pub(super) fn name(rack: &Name, slot: i32) -> Name {
    Name::global(&format!("{}-{slot:02}", rack.name))
}

/// The rack and slot that a Node of this name would be for.
pub(super) fn parse_name(node: &Name) -> Option<(Name, i32)> {
    let (rack, digits) = node.name.rsplit_once('-')?;
    let is_as_we_write_it = digits.len() == 2 || (digits.len() > 2 && !digits.starts_with('0'));
    Some((Name::global(rack), digits.parse().ok().filter(|_| is_as_we_write_it)?))
}

/// The cores and the bytes of memory of a virtual Node.
pub(super) fn host(profile: &Profile) -> [i64; 2] {
    let (host, gpus) = (profile.spec.node.host.as_ref(), i64::from(profile.gpus_per_node()));
    let cores = host.and_then(|it| it.cpu.as_ref()).map(|cpu| i64::from(cpu.cores));
    let bytes = host.and_then(|it| it.memory.as_ref()).map(|memory| memory.capacity.ceil_units());
    [(cores, CORES_PER_GPU), (bytes, BYTES_PER_GPU)]
        .map(|(given, each)| given.filter(|it| *it > 0).unwrap_or(each * gpus))
}

/// A Node's taints without `not-ready`, if it has that. The API server puts it on every new Node,
/// and the controller that lifts it is rate-limited.
pub(super) fn taints_once_ready(node: &Node) -> Option<Vec<Taint>> {
    let taints = node.spec.as_ref()?.taints.as_ref()?;
    let kept: Vec<_> = taints.iter().filter(|it| it.key != NOT_READY_TAINT).cloned().collect();
    (kept.len() < taints.len()).then_some(kept)
}

impl FleetReconciler {
    /// The slot that wants a virtual Node of this name.
    pub(super) fn slot_for(&self, node: &Name) -> Option<(RackLocation, i32)> {
        let (rack, slot) = parse_name(node)?;
        let Disposition::Wanted(location) = self.disposition(&rack) else { return None };
        let group = &self.groups[location.group].group;
        (group.has_virtual_nodes && slot < group.profile.nodes_per_rack())
            .then_some((location, slot))
    }

    /// Creates a virtual Node. It has no address, so nothing can be made to dial it.
    pub(super) fn create_virtual_node(&self, name: &Name) -> Option<Step> {
        let (location, slot) =
            self.slot_for(name).filter(|(location, _)| self.may_create_in(*location))?;
        let (group, (capacity, allocatable)) =
            (&self.groups[location.group].group, self.amounts(location, slot));
        let mut node = json!({
            "apiVersion": Kind::Node.api_version(),
            "kind": Kind::Node.name(),
            "metadata": {"name": *name.name},
            "status": {"nodeInfo": {"operatingSystem": "linux", "architecture": architecture(group)}},
        });
        node["metadata"]["labels"] = self.virtual_labels(name, location, slot).into();
        node["metadata"]["ownerReferences"] = vec![owner_reference(&group.inventory)].into();
        node["status"]["conditions"] = vec![ready_condition(group.created)].into();
        for (field, amounts) in [("capacity", capacity), ("allocatable", allocatable)] {
            let list = &mut node["status"][field];
            *list = resource_list(amounts);
            (list["pods"], list["ephemeral-storage"]) = ("110".into(), "10Ti".into());
        }
        if self.taints_virtual_nodes {
            node["spec"] =
                json!({"taints": [{"key": VIRTUAL_NODE, "value": "true", "effect": "NoSchedule"}]});
        }
        Some(Change::Create(node).into())
    }

    /// The labels of a virtual Node. They satisfy its group's selector, which a flavor can reuse.
    fn virtual_labels(&self, name: &Name, location: RackLocation, slot: i32) -> Map<String, Value> {
        let (state, clique) = (&self.groups[location.group], self.clique(location, slot));
        let selector = &state.group.selector;
        let listed =
            selector.match_expressions.iter().flatten().filter_map(|term| match &*term.operator {
                "In" => Some((&*term.key, term.values.as_ref()?.first()?.as_str())),
                "Exists" => Some((&*term.key, "true")),
                _ => None,
            });
        let exact = selector.match_labels.iter().flatten().map(|(key, value)| (&**key, &**value));
        let selected = listed.chain(exact).filter(|(key, _)| !describes_hardware(key));
        // The end of the name is what makes it unique.
        let host =
            name.name[name.name.len().saturating_sub(MAX_LABEL_LENGTH)..].trim_start_matches('-');
        let own = [
            ("kubernetes.io/arch", architecture(&state.group)),
            (HOSTNAME_LABEL, host),
            (OS_LABEL, "linux"),
            (ASSIGNED, "true"),
            (ELIGIBLE, "true"),
            (CLIQUE, &clique),
            (VIRTUAL_NODE, "true"),
        ];
        let of_rack = rack_labels(&state.group, location.index);
        let of_rack = of_rack.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?)));
        let hardware = state.labels.iter().map(|(key, value)| (&**key, &**value));
        let all = hardware.chain(of_rack).chain(selected).chain(own);
        all.map(|(key, value)| (key.into(), value.into())).collect()
    }
}

fn architecture(group: &Group) -> &'static str {
    let cpu = group.profile.spec.node.host.as_ref().and_then(|it| it.cpu.as_ref());
    if cpu.is_some_and(|it| matches!(&*it.architecture, "arm64" | "aarch64")) {
        "arm64"
    } else {
        "amd64"
    }
}
