use quotum_api::Kind;
use serde_json::{Value, json};

use crate::Lab;

fn celsius(degrees: i32) -> Value {
    json!({"telemetry": {"temperature": {"gpuCelsius": degrees}}})
}

fn temperatures(lab: &Lab, group: &str, rack: i32, node: i32) -> Vec<i32> {
    lab.machine(group, rack, node).gpus.iter().map(|it| it.runtime.gpu_celsius).collect()
}

fn verdict(lab: &Lab, name: &str) -> String {
    match &lab.declared.judge(&lab.declared.plan()).verdicts[name] {
        Ok(()) => "Accepted".into(),
        Err(fault) => format!("{}: {}", fault.reason, fault.message),
    }
}

#[test]
fn a_narrower_scope_wins_whatever_its_age_and_leaves_what_was_beneath() {
    let mut lab = Lab::new();
    lab.policy("gpu", json!({"gpuIndexes": [0]}), celsius(0));
    lab.policy("node", json!({"nodeIndexes": [2]}), celsius(80));
    lab.policy("rack", json!({"rackIndexes": [1]}), celsius(70));
    lab.policy("group", json!({"rackGroups": ["big"]}), celsius(60));
    lab.policy("all", json!({}), celsius(50));
    assert_eq!(temperatures(&lab, "big", 1, 2), [0, 80, 80, 80]);
    assert_eq!(lab.machine("big", 1, 2).gpus[0].runtime.memory_celsius, 38);
    for (name, beneath) in [("gpu", 80), ("node", 70), ("rack", 60), ("group", 50), ("all", 38)] {
        lab.declared.forget(Kind::SgpuRuntimePolicy, name);
        assert_eq!(temperatures(&lab, "big", 1, 2), [beneath; 4]);
    }
}

#[test]
fn the_younger_of_two_in_conflict_is_rejected_whole_and_blocks_nothing() {
    let mut lab = Lab::new();
    let mut hot_and_failed = celsius(70);
    hot_and_failed["deviceState"] = "Failed".into();
    lab.policy("z-first", json!({"gpuIndexes": [0, 1]}), celsius(70));
    lab.policy("second", json!({"gpuIndexes": [1, 2]}), hot_and_failed);
    lab.policy("third", json!({"gpuIndexes": [2]}), celsius(90));
    lab.policy("other-field", json!({"gpuIndexes": [0]}), json!({"modes": {"ecc": "Disabled"}}));
    assert_eq!(
        verdict(&lab, "second"),
        "Conflicted: the older policy z-first sets runtime.telemetry.temperature.gpuCelsius \
         for one of its GPUs, at the same scope"
    );
    assert_eq!(verdict(&lab, "other-field"), "Accepted");
    assert_eq!(temperatures(&lab, "big", 0, 0), [70, 70, 90, 38]);

    lab.declared.forget(Kind::SgpuRuntimePolicy, "z-first");
    assert_eq!(verdict(&lab, "second"), "Accepted");
    assert!(verdict(&lab, "third").starts_with("Conflicted: the older policy second"));
}

#[test]
fn a_coordinate_that_no_group_has_is_no_shared_gpu() {
    let mut lab = Lab::new();
    // Only the big racks have a node 17, and only the small ones a GPU 7.
    lab.policy("one", json!({"nodeIndexes": [0, 17], "gpuIndexes": [7]}), celsius(1));
    lab.policy("other", json!({"nodeIndexes": [1, 17], "gpuIndexes": [7]}), celsius(2));
    assert_eq!(verdict(&lab, "other"), "Accepted");
    assert_eq!(temperatures(&lab, "small", 0, 1)[7], 2);
}

#[test]
fn a_target_must_exist() {
    for (lists, expected) in [
        (json!({"name": "x"}), "TargetNotFound: there is no inventory x"),
        (
            json!({"rackGroups": ["big", "x"]}),
            "InvalidTarget: the inventory lab has no rack group x",
        ),
        (json!({"rackIndexes": [2]}), "InvalidTarget: no selected rack group has a rack 2"),
        (json!({"nodeIndexes": [-1]}), "InvalidTarget: no selected rack group has a node -1"),
        (
            json!({"rackGroups": ["big"], "gpuIndexes": [4]}),
            "InvalidTarget: no selected rack group has a GPU 4",
        ),
        (json!({"gpuIndexes": [4]}), "Accepted"),
    ] {
        let mut lab = Lab::new();
        lab.policy("it", lists, celsius(1));
        assert_eq!(verdict(&lab, "it"), expected);
    }
}
