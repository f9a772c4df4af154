//! An admission check, and the controller that answers it.

use quotum_api::Kind;
use quotum_reconcile::{Change, Key};
use serde_json::json;

use super::audit::{holds_quota, is};
use super::races::settled;
use super::replica::{Replica, Role};
use super::server::{Server, key_of, uid};
use super::users::accepted;
use crate::cluster::{Doc, kueue, object, queue};
use crate::kinds::{queued, template};

pub const NAME: &str = "capacity";

pub fn check() -> Doc {
    let active = json!({
        "type": "Active", "status": "True", "reason": "Active", "message": "",
        "lastTransitionTime": "2027-01-01T00:00:00Z",
    });
    kueue("AdmissionCheck", NAME, json!({"controllerName": "example.com/capacity"}))
        .with(json!({"status": {"conditions": [active]}}))
}

/// The answers that the admission check's controller could give next. About one Workload in five is sent back once,
/// before it passes.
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

#[test]
fn an_answer_does_not_outlast_a_reservation_that_ends_without_an_eviction() {
    let set = |replicas: u32| {
        let spec = json!({"replicas": replicas, "template": template(1)});
        accepted(queued("apps/v1", "StatefulSet", "s", spec))
    };
    for answer in ["Ready", "Retry"] {
        let checked = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": NAME}]}});
        let objects = [
            object("v1", "Namespace", "default", json!({})),
            kueue("ResourceFlavor", "h100", json!({})),
            check(),
            queue("q", 1).spec(checked),
            kueue("LocalQueue", "q", json!({"clusterQueue": "q"})),
        ];
        let mut storm = settled(0, Role::Admission, objects.map(accepted));
        storm.users.features = Default::default();
        storm.replicas[0] =
            Replica::new(Role::Admission, &storm.users.configuration, &storm.server);
        storm.settle().unwrap();
        storm.submit(&key_of(&set(1)), Change::Create(set(1)), 0.0);
        storm.settle().unwrap();
        let workload = |server: &Server| server.all(Kind::Workload).next().unwrap().clone();
        let key = key_of(&workload(&storm.server));

        // With no pod left, the quota goes back before the answer is acted on.
        let pods: Vec<_> = storm.server.all(Kind::Pod).map(key_of).collect();
        pods.iter().for_each(|it| storm.server.change(it, Change::DeleteAtOnce));
        let mut state = workload(&storm.server)["status"]["admissionChecks"][0].clone();
        state["state"] = answer.into();
        storm.server.change(&key, Change::PatchStatus(json!({"admissionChecks": [state]})));
        storm.server.change(&key_of(&set(0)), Change::Patch(set(0)));
        storm.settle().unwrap();
        let held = workload(&storm.server);
        assert!(!holds_quota(&held));
        assert_eq!(held["status"]["admissionChecks"][0]["state"], "Pending");

        storm.server.change(&key_of(&set(1)), Change::Patch(set(1)));
        storm.settle().unwrap();
        assert!(is(&workload(&storm.server), "Admitted"), "{answer}");
    }
}
