//! The annotation by which a Node knows its slot.

use quotum_api::mokka::InstanceReference;
use serde::{Deserialize, Serialize};

use crate::Slot;

/// The value of the annotation that ties a Node to a slot of a rack. The order of the fields is part of the wire
/// format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub v: u32,
    pub inventory: InstanceReference,
    pub rack: InstanceReference,
    pub profile: ProfileInstance,
    pub rack_group: String,
    pub rack_index: i32,
    pub node_index: i32,
    #[serde(rename = "nodeUID")]
    pub node_uid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileInstance {
    pub name: String,
    pub uid: String,
    pub revision: String,
}

impl Assignment {
    pub const VERSION: u32 = 1;

    /// Reads the annotation. Absent if it cannot be read, or was written for another Node, as on a restored copy.
    pub fn parse(annotation: &str, node_uid: &str) -> Option<Self> {
        let assignment: Self = serde_json::from_str(annotation).ok()?;
        (assignment.v == Self::VERSION && assignment.node_uid == node_uid).then_some(assignment)
    }

    pub fn annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn slot(&self) -> Slot {
        Slot {
            inventory: self.inventory.name.clone(),
            rack_group: self.rack_group.clone(),
            rack_index: self.rack_index,
            node_index: self.node_index,
        }
    }
}
