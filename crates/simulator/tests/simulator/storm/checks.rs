//! An admission check, and the controller that answers it.

use quotum_api::Kind;
use quotum_control::{Change, Key};
use serde_json::json;

use super::audit::{holds_quota, is};
use super::server::{Server, key_of, uid};
use crate::cluster::{Doc, kueue};

pub const NAME: &str = "capacity";

pub fn check() -> Doc {
    let active = json!({
        "type": "Active", "status": "True", "reason": "Active", "message": "",
        "lastTransitionTime": "2027-01-01T00:00:00Z",
    });
    kueue("AdmissionCheck", NAME, json!({"controllerName": "example.com/capacity"}))
        .with(json!({"status": {"conditions": [active]}}))
}

/// About one Workload in five is sent back once, before it passes.
pub fn due(server: &Server) -> impl Iterator<Item = (Key, Change)> {
    let reserved = server.all(Kind::Workload).filter(|it| holds_quota(it) && !is(it, "Evicted"));
    reserved.filter_map(|workload| {
        let mut check = workload["status"]["admissionChecks"][0].clone();
        (check["state"] == "Pending").then_some(())?;
        let is_unlucky = uid(workload).ends_with(['0', '1']);
        let is_first = workload["status"]["schedulingStats"].is_null();
        check["state"] = if is_unlucky && is_first { "Retry" } else { "Ready" }.into();
        Some((key_of(workload), Change::PatchStatus(json!({"admissionChecks": [check]}))))
    })
}
