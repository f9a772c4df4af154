//! Upstream's published vectors, and what profiles turn into.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::{Kind, accept};
use quotum_fleet::identity::RackId;
use quotum_fleet::{Machine, Profile, built_in, labels};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Lab;

fn profile(patch: Value) -> Result<Profile, String> {
    let slot = json!({"index": 0, "pciAddress": "0000:01:00.0", "rootComplex": "pci0000:00"});
    let gpus = json!({"count": 1, "model": {}, "memory": {"capacity": "1024Mi"}, "pci": {}});
    let mut spec = json!({"rack": {"nodesPerRack": 2}, "node": {"gpus": gpus, "topology": {"gpuSlots": [slot]}}});
    json_patch::merge(&mut spec, &patch);
    Profile::new(&ObjectMeta::default(), serde_json::from_value(spec).expect("it decodes"))
}

#[test]
fn names_and_identifiers_are_upstreams() {
    let rack = RackId { inventory_uid: "inventory-uid-a", group: "compute", index: 2 };
    assert_eq!(rack.fabric_uuid(), "2c79cf0a-9456-5f4d-aef6-c9dba304466a");
    assert_eq!(rack.gpu_uuid(0, 0), "GPU-e1fc2f7b-7e71-5cdd-addf-11103758e19f");
    assert_eq!(rack.serial(0, 0), "01184543437958700640");
    assert_eq!(rack.name("inventory-a"), "inventory-a-compute-2-152f2cf61b78");
    assert_eq!(rack.name("a.-b"), "a-b-compute-2-152f2cf61b78");
    assert_eq!(rack.name(&"a".repeat(49)), format!("{}-152f2cf61b78", "a".repeat(49)));
}

/// `tests/e2e/reference/crd_compatibility.py` checks the revision that upstream gives its sample.
#[test]
fn a_revision_keeps_set_zeros_and_empty_objects_and_escapes_as_go_does() {
    let attributes = json!({"b": {"bool": false}, "a": {"strings": ["y", "x"]}});
    let gpus = json!({"model": {"vendor": "A&B", "cores": {"cuda": 0}}, "capabilities": {"attributes": attributes}});
    let defaults = json!({"runtime": {"telemetry": {"power": {"drawMilliWatts": 0}}}});
    let profile = profile(json!({"node": {"gpus": gpus}, "defaults": defaults})).unwrap();
    let json = concat!(
        r#"{"rack":{"nodesPerRack":2},"node":{"gpus":{"count":1,"model":{"vendor":"A\u0026B","cores":{}},"#,
        r#""memory":{"capacity":"1Gi"},"pci":{},"capabilities":{"attributes":{"a":{"strings":["x","y"]},"#,
        r#""b":{"bool":false}}}},"topology":{"gpuSlots":[{"index":0,"pciAddress":"0000:01:00.0","#,
        r#""rootComplex":"pci0000:00"}]}},"defaults":{"runtime":{"telemetry":{"power":{"drawMilliWatts":0}}}}}"#,
    );
    let hash: String = Sha256::digest(json).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(profile.reference.revision, hash);
}

#[test]
fn a_faulty_profile_says_where() {
    let fabric = |scope, gpus| {
        let domain = json!({"scope": scope, "gpuCount": gpus});
        let fabric = json!({"type": "NVLink", "generation": 5, "linksPerGPU": 1, "bandwidthPerLinkMBps": 1, "domain": domain});
        json!({"node": {"topology": {"gpuFabric": fabric}}})
    };
    let node = |nodes, addresses: Vec<i32>| {
        let slot = |(index, bus)| json!({"index": index, "pciAddress": format!("0000:{bus:02x}:00.0"), "rootComplex": "pci0000:00"});
        let slots: Vec<_> = addresses.iter().enumerate().map(slot).collect();
        json!({"rack": {"nodesPerRack": nodes}, "node": {"gpus": {"count": slots.len()}, "topology": {"gpuSlots": slots}}})
    };
    for sound in
        [fabric("Node", 1), fabric("Rack", 2), fabric("Cluster", 64), node(1024, vec![1, 2, 3, 4])]
    {
        profile(sound).unwrap();
    }
    for (patch, fault) in [
        (fabric("Rack", 3), "gpuCount: must be 2, the number of GPUs in a rack"),
        (fabric("Node", 2), "gpuCount: must be 1, the number of GPUs in a node"),
        (json!({"node": {"gpus": {"count": 2}}}), "needs an entry for each of 2 GPUs, but has 1"),
        (
            json!({"node": {"topology": {"network": {"type": "RoCE"}}}}),
            "adapterModel: must be given",
        ),
        (node(1, vec![1, 1]), "`0000:01:00.0` appears twice"),
        (node(1024, (0..8).collect()), "at most 1 MiB"),
    ] {
        let said = profile(patch).unwrap_err();
        assert!(said.ends_with(fault), "{said}");
    }
}

#[test]
fn every_built_in_profile_is_one_that_could_be_applied_and_gives_valid_labels() {
    let mut sizes = Vec::new();
    for name in built_in::names() {
        let mut document = json!(built_in::profile(name).unwrap());
        json_patch::merge(
            &mut document,
            &json!({"apiVersion": "mokka.nvidia.com/v1alpha1", "kind": "SGPURackProfile"}),
        );
        accept(document).unwrap();
        let mut lab = Lab::new();
        let groups = [json!({"id": "g", "count": 1, "profileRef": {"name": name}})];
        lab.add(Kind::SgpuInventory, "lab", json!({"rackGroups": groups}));
        let plan = lab.declared.plan();
        let group = plan["lab"].admitted_groups().next().unwrap();
        let labels = labels::of(group);
        assert!(labels.keys().all(|key| labels::describes_hardware(key)), "{labels:?}");
        accept(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}})).unwrap();
        sizes.push(group.capacity().gpus);
    }
    assert_eq!(sizes, [32, 32, 32, 72, 72, 32, 16]);
}

#[test]
fn a_clique_is_as_wide_as_the_fabric() {
    let mut lab = Lab::new();
    let clique = |machine: Machine| (machine.fabric_uuid, machine.clique_id);
    assert_eq!(clique(lab.machine("big", 0, 0)), clique(lab.machine("big", 0, 17)));
    assert_ne!(clique(lab.machine("big", 0, 0)), clique(lab.machine("big", 1, 0)));
    assert_ne!(clique(lab.machine("small", 0, 0)), clique(lab.machine("small", 0, 1)));

    let mut spec = json!(built_in::profile("builtin-gb300-nvl72").unwrap().spec);
    spec["node"]["topology"]["gpuFabric"]["domain"]["scope"] = "Cluster".into();
    lab.add(Kind::SgpuRackProfile, "builtin-gb300-nvl72", spec);
    assert_eq!(clique(lab.machine("big", 0, 0)), clique(lab.machine("big", 1, 5)));
}

#[test]
fn a_machine_survives_a_trip_through_a_file() {
    let machine = Lab::new().machine("big", 1, 3);
    let text = serde_json::to_string(&machine).unwrap();
    assert_eq!(serde_json::from_str::<Machine>(&text).unwrap(), machine);
}
