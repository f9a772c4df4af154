//! v1beta1 turns features on with `enable`. v1beta2 uses a block's presence, or a feature gate.

use serde_json::{Value, json};

use super::{Fields, objects_at};
use crate::config::{Gate, PreemptionStrategy, WaitForPodsReady};

pub(super) fn upgrade(file: &mut Value) {
    let Some(file) = file.as_object_mut() else { return };
    if let Some(fair_sharing) = keep_if_enabled(file, "fairSharing") {
        let strategies = fair_sharing.entry("preemptionStrategies").or_insert(json!([]));
        if *strategies == json!([]) {
            *strategies = json!([
                PreemptionStrategy::LessThanOrEqualToFinalShare,
                PreemptionStrategy::LessThanInitialShare
            ]);
        }
    }
    if let Some(wait) = keep_if_enabled(file, "waitForPodsReady") {
        wait.entry("timeout").or_insert(json!("5m"));
        wait.entry("blockAdmission").or_insert(json!(true));
    } else if let Some(gates) = block(file, "featureGates") {
        gates.insert(Gate::DisableWaitForPodsReady.name().to_owned(), json!(true));
    }
}

pub(super) fn downgrade(file: &mut Value) {
    let waits = file["featureGates"][Gate::DisableWaitForPodsReady.name()] != true;
    for fair_sharing in objects_at(file, "fairSharing") {
        fair_sharing.insert("enable".to_owned(), json!(true));
    }
    if waits
        && let Some(wait) = file.as_object_mut().and_then(|file| block(file, "waitForPodsReady"))
    {
        let defaults = WaitForPodsReady::default();
        wait.insert("enable".to_owned(), json!(true));
        wait.entry("timeout").or_insert(json!(defaults.timeout));
        wait.entry("blockAdmission").or_insert(json!(defaults.block_admission));
    }
}

fn keep_if_enabled<'a>(file: &'a mut Fields, name: &str) -> Option<&'a mut Fields> {
    if file.get(name)?["enable"] != true {
        file.remove(name);
    }
    file.get_mut(name)?.as_object_mut()
}

/// The block with this name, which is added if it is absent.
fn block<'a>(file: &'a mut Fields, name: &str) -> Option<&'a mut Fields> {
    file.entry(name).or_insert(json!({})).as_object_mut()
}
