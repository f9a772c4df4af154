//! Profiles, inventories and policies in; racks, labels and readings out.

mod identities;
mod policies;
mod telemetry;

use quotum_api::{Kind, Object};
use quotum_fleet::{Declared, Machine, Slot};
use serde_json::{Value, json};

/// The inventory `lab`, and what is added to it, each a second younger than the last.
struct Lab {
    declared: Declared,
    objects: u32,
}

impl Lab {
    /// Two racks of 18 nodes with 4 GPUs, and one rack of 4 nodes with 8.
    fn new() -> Self {
        let group =
            |id, count, profile| json!({"id": id, "count": count, "profileRef": {"name": profile}});
        let groups = [group("big", 2, "builtin-gb300-nvl72"), group("small", 1, "builtin-h100")];
        let mut lab = Self { declared: Declared::default(), objects: 0 };
        lab.add(Kind::SgpuInventory, "lab", json!({"rackGroups": groups}));
        lab
    }

    fn add(&mut self, kind: Kind, name: &str, spec: Value) {
        let created = format!("2026-01-01T00:00:{:02}Z", self.objects);
        let metadata = json!({"name": name, "uid": name, "creationTimestamp": created});
        let object = Object::decode(kind, &json!({"metadata": metadata, "spec": spec}));
        self.declared.observe(&object.expect("it decodes"), None);
        self.objects += 1;
    }

    fn policy(&mut self, name: &str, lists: Value, runtime: Value) {
        let mut target =
            json!({"group": "mokka.nvidia.com", "kind": "SGPUInventory", "name": "lab"});
        json_patch::merge(&mut target, &lists);
        self.add(Kind::SgpuRuntimePolicy, name, json!({"targetRef": target, "runtime": runtime}));
    }

    fn machine(&self, group: &str, rack_index: i32, node_index: i32) -> Machine {
        let slot =
            Slot { inventory: "lab".into(), rack_group: group.into(), rack_index, node_index };
        self.declared.machine(&slot).expect("the slot exists")
    }
}
