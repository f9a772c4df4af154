//! Nodes that are drained, tainted, not ready or short of GPUs, and what they would be if they were mended.

use quotum_api::platform::names::NVIDIA_GPU;
use quotum_api::{Kind, Quantity};
use quotum_engine::Taint;
use quotum_reconcile::{Key, Name};
use quotum_simulator::SimulatedCluster;
use quotum_views::Edit;
use quotum_views::text::{counted, some_of};
use serde_json::{Value, json};

use super::nodes::Room;
use super::subject::Subject;
use crate::Error;
use crate::job_status::JobStatus;

/// The label with which GPU Feature Discovery counts a node's GPUs, whether or not they work.
const GPU_COUNT: &str = "nvidia.com/gpu.count";
/// The taints that Kubernetes puts on a Node that is cordoned or not ready.
const OUTAGE_TAINTS: [&str; 3] = [
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
];

pub fn is_outage(taint: &Taint) -> bool {
    OUTAGE_TAINTS.contains(&&*taint.key)
}

pub struct Outage {
    pub key: Key,
    /// The Node as it would be without the outage.
    pub mended: Value,
    /// What is wrong, such as "is cordoned".
    faults: Vec<String>,
    /// What to do about it, such as "uncordon Node a".
    pub actions: Vec<String>,
    pub edits: Vec<Edit>,
}

impl Outage {
    /// The outages among the Nodes of the flavors that a job may use, in the order of their names.
    pub fn all(cluster: &SimulatedCluster, rooms: &[Room]) -> Vec<Self> {
        let capacity = cluster.control().capacity();
        let outages = capacity.nodes().filter_map(|it| {
            let room = rooms
                .iter()
                .find(|room| capacity.flavor_spec(room.pair.flavor).includes(it.node))?;
            let key = Name::global(it.name).key(Kind::Node);
            let mut outage = Self {
                mended: cluster.copy(&key),
                key,
                faults: Vec::new(),
                actions: Vec::new(),
                edits: Vec::new(),
            };
            // A taint of the whole flavor is meant, and one of a few nodes is taken for maintenance.
            let taint = room
                .filter
                .barring_taint(it.node)
                .filter(|it| !is_outage(it) && room.common_taint.is_none());
            outage.mend(it.node.is_ready, taint, capacity.resource_name(room.pair.resource));
            (!outage.faults.is_empty()).then_some(outage)
        });
        outages.collect()
    }

    fn mend(&mut self, is_ready: bool, taint: Option<&Taint>, resource: &str) {
        let name = self.key.name.to_string();
        let edit = |field: &str, from: &str, to: &str| Edit {
            kind: Kind::Node.name().into(),
            name: name.clone(),
            field: field.into(),
            from: Some(from.into()),
            to: Some(to.into()),
            ..Edit::default()
        };
        let node = &mut self.mended;
        let mut found = Vec::new();
        if node["spec"]["unschedulable"] == true {
            node["spec"]["unschedulable"] = false.into();
            found.push((
                "is cordoned".into(),
                format!("uncordon Node {name}"),
                edit("unschedulable", "true", "false"),
            ));
        }
        if !is_ready && node.is_object() {
            node["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
            found.push((
                "is not ready".into(),
                format!("bring Node {name} back"),
                edit("ready", "false", "true"),
            ));
        }
        let whole = |it: &Value| serde_json::from_value(it.clone()).map_or(0, Quantity::ceil_units);
        let counted_by_label =
            if resource == NVIDIA_GPU { whole(&node["metadata"]["labels"][GPU_COUNT]) } else { 0 };
        let (working, fitted) = (
            whole(&node["status"]["allocatable"][resource]),
            whole(&node["status"]["capacity"][resource]).max(counted_by_label),
        );
        if fitted > working {
            node["status"]["allocatable"][resource] = fitted.to_string().into();
            let failed = counted(fitted.abs_diff(working), "failed GPU");
            let edit = Edit {
                resource: Some(resource.into()),
                ..edit("allocatable", &working.to_string(), &fitted.to_string())
            };
            found.push((
                format!("has {failed}"),
                format!("mend the {failed} of Node {name}"),
                edit,
            ));
        }
        if let Some(taints) = node.pointer_mut("/spec/taints").and_then(Value::as_array_mut) {
            let keys = || OUTAGE_TAINTS.into_iter().chain(taint.map(|it| &*it.key));
            taints.retain(|it| keys().all(|key| it["key"] != key));
        }
        found.extend(taint.map(|taint| {
            let edit = Edit { to: None, ..edit("taints", &taint.to_string(), "") };
            (
                format!("has the taint {taint}"),
                format!("remove the taint {taint} from Node {name}"),
                edit,
            )
        }));
        for (fault, action, edit) in found {
            self.faults.push(fault);
            self.actions.push(action);
            self.edits.push(edit);
        }
    }
}

pub fn sentence(outages: &[Outage]) -> Option<String> {
    let names = some_of(
        outages.iter().map(|it| format!("Node {} {}", it.key.name, it.faults.join(" and "))),
    )?;
    Some(if outages.len() > 3 {
        format!("{} nodes are out: {names}", outages.len())
    } else {
        names
    })
}

/// Whether a job that seems never to fit would, if the nodes were mended.
pub fn are_the_cause(
    cluster: &SimulatedCluster,
    subject: &Subject,
    outages: &[Outage],
) -> Result<bool, Error> {
    if outages.is_empty() {
        return Ok(false);
    }
    let mut mended = cluster.clone();
    outages.iter().try_for_each(|it| mended.assume_node(&it.key, &it.mended))?;
    Ok(!matches!(subject.status(&mut mended), JobStatus::Waiting(why) if why.reason.never_fits()))
}
