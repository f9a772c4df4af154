use jiff::Timestamp;
use quotum_api::kueue::TopologyAssignment;
use quotum_api::{GoDuration, Kind, Object, Quantity, duration};
use quotum_fleet::{Declared, Slot, state_file};
use serde_json::{Value, json};

use crate::fuzz;
use crate::mutate::{self, one_of};

#[test]
fn quantities() {
    let valid = ["1", "500m", "1.5Gi", "12e3", "-0.25k", "+8Ei"];
    fuzz(
        |rng| {
            let valid = one_of(rng, &valid);
            mutate::text(rng, valid)
        },
        |text| {
            let Ok(amount) = text.parse::<Quantity>() else { return false };
            assert_eq!(amount.to_string().parse::<Quantity>().ok(), Some(amount));
            assert_eq!(amount.ceil_units() > 0, amount > Quantity::ZERO);
            true
        },
    );
}

#[test]
fn durations() {
    let valid = ["90s", "1h30m", "2.5d", "1w", "-3ms", "0"];
    fuzz(
        |rng| {
            let valid = one_of(rng, &valid);
            mutate::text(rng, valid)
        },
        |text| {
            let Ok(span) = duration::parse(text) else { return false };
            assert_eq!(duration::parse(&GoDuration(span).to_string()).ok(), Some(span));
            true
        },
    );
}

#[test]
fn topology_assignments() {
    let hosts =
        json!({"individual": {"prefix": "gpu-", "roots": ["a1", "a2", "b"], "suffix": ".lab"}});
    let slice = |rack, counts| json!({"domainCount": 3, "valuesPerLevel": [{"universal": rack}, hosts], "podCounts": counts});
    let slices =
        [slice("r1", json!({"universal": 2})), slice("r2", json!({"individual": [1, 2, 3]}))];
    let valid = json!({"levels": ["rack", "kubernetes.io/hostname"], "slices": slices});
    fuzz(
        |rng| mutate::json(rng, &valid),
        |value| {
            let Ok(read) = serde_json::from_value::<TopologyAssignment>(value.clone()) else {
                return false;
            };
            let mut domains = read.domains();
            domains.retain(|it| it.values.len() == read.levels.len());
            assert_eq!(TopologyAssignment::from_domains(read.levels, &domains).domains(), domains);
            true
        },
    );
}

#[test]
fn nvml_state_files() {
    let group = json!({"id": "a", "count": 1, "profileRef": {"name": "builtin-t4"}});
    let inventory = json!({"metadata": {"name": "lab"}, "spec": {"rackGroups": [group]}});
    let mut declared = Declared::default();
    declared.observe(&Object::decode(Kind::SgpuInventory, &inventory).unwrap(), None);
    let slot =
        Slot { inventory: "lab".into(), rack_group: "a".into(), rack_index: 0, node_index: 0 };
    let valid: Value =
        serde_json::from_slice(&state_file::encode(&declared.machine(&slot).unwrap())).unwrap();
    fuzz(
        |rng| mutate::json(rng, &valid),
        |value| {
            let Ok(machine) = state_file::decode(value.to_string().as_bytes()) else {
                return false;
            };
            for now in [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX] {
                machine.gpus.iter().for_each(|gpu| _ = machine.read(gpu, now));
            }
            assert_eq!(state_file::decode(&state_file::encode(&machine)), Ok(machine));
            true
        },
    );
}
