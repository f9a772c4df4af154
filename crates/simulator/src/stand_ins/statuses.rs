//! What the owner of a job writes in its status.

use quotum_api::Kind;
use quotum_api::jobs::Test;
use quotum_api::kueue::names::conditions::FINISHED;
use quotum_api::merge_patch;
use quotum_control::OwnerReport;
use quotum_ledger::Millis;
use quotum_reconcile::{Change, Key};
use serde_json::{Value, json};

use crate::context::Context;

/// How far the pods of a job have come.
#[derive(Clone, Copy)]
pub enum Progress<'a> {
    /// The job's pods exist, and have no nodes.
    Pending,
    Running {
        since: &'a str,
    },
    Stopped,
    Succeeded {
        at: &'a str,
    },
    /// A Job has failed at its `activeDeadlineSeconds`.
    PastDeadline {
        at: &'a str,
    },
}

/// Writes a job's progress in its status.
pub fn report(key: &Key, progress: Progress, context: &mut Context) {
    if key.kind == Kind::Workload {
        let report = match progress {
            Progress::Pending | Progress::PastDeadline { .. } => return,
            Progress::Running { .. } => OwnerReport::Ready,
            Progress::Stopped => OwnerReport::Stopped,
            Progress::Succeeded { .. } => OwnerReport::Succeeded,
        };
        if let Some(Change::PatchWorkloadStatus { old, new }) =
            context.control.owner_patch(&key.name, report)
        {
            context.store.set_workload_status(key, Some(old), *new);
        }
    } else if let Some(object) = context.store.get(key)
        && let Some(patch) = patch(key, object, progress)
    {
        context.store.patch_status(key, patch, context.clock);
    }
}

fn patch(key: &Key, object: &Value, progress: Progress) -> Option<Value> {
    let pods = || {
        let (parallelism, completions) =
            (&object["spec"]["parallelism"], &object["spec"]["completions"]);
        parallelism.as_i64().unwrap_or(1).min(completions.as_i64().unwrap_or(i64::MAX))
    };
    match (key.kind, progress) {
        // A dump would otherwise count the run that an interrupted Job has lost.
        (Kind::Job, Progress::Pending) => {
            Some(json!({"active": pods(), "ready": null, "startTime": null}))
        }
        (Kind::Job, Progress::Running { since }) => {
            Some(json!({"active": pods(), "ready": pods(), "startTime": since}))
        }
        (Kind::Job, Progress::Stopped) => Some(json!({"active": null, "ready": null})),
        (Kind::Job, Progress::Succeeded { at }) => Some(json!({
            "active": null, "ready": null, "completionTime": at,
            "succeeded": object["spec"]["completions"].as_i64().unwrap_or_else(pods),
            "conditions": [{"type": "Complete", "status": "True", "lastTransitionTime": at}],
        })),
        (_, Progress::PastDeadline { at }) => Some(json!({
            "active": null, "ready": null,
            "conditions": [{"type": "Failed", "status": "True", "reason": "DeadlineExceeded", "message": "it ran past its activeDeadlineSeconds", "lastTransitionTime": at}],
        })),
        (Kind::Custom(kind), Progress::Pending) => {
            Some(passing(object, kind.ready.iter().map(|_| &kind.active)))
        }
        (Kind::Custom(kind), Progress::Running { since }) => {
            let mut patch = passing(object, kind.ready.iter().chain([&kind.active]));
            patch["startTime"] = since.into();
            Some(patch)
        }
        (Kind::Custom(_), Progress::Stopped) => Some(passing(object, [])),
        (Kind::Custom(kind), Progress::Succeeded { .. }) => {
            Some(passing(object, [&kind.succeeded, &kind.finished]))
        }
        _ => None,
    }
}

/// The patch that gives an object a status which passes these tests, and says nothing else.
fn passing<'a>(object: &Value, tests: impl IntoIterator<Item = &'a Test>) -> Value {
    let mut wanted = object.clone();
    wanted["status"] = json!({});
    for test in tests {
        test.satisfy(&mut wanted);
    }
    merge_patch::between(&object["status"], &wanted["status"])
}

pub fn has_ended(kind: Kind, object: &Value) -> bool {
    match kind {
        Kind::Custom(kind) => kind.finished.passes(object),
        _ => ["Complete", "Failed", FINISHED].iter().any(|it| true_condition(object, it).is_some()),
    }
}

pub fn is_suspended(kind: Kind, object: &Value) -> bool {
    match kind {
        Kind::Custom(kind) => object.pointer(&kind.suspend_pointer()) == Some(&json!(true)),
        _ => object["spec"]["suspend"] == true,
    }
}

pub fn has_pods(kind: Kind, object: &Value) -> bool {
    match kind {
        Kind::Custom(kind) => kind.active.passes(object),
        _ => object["status"]["active"].as_i64() > Some(0),
    }
}

/// Whether the status of a Job from a cluster says that none of its pods runs.
pub fn has_no_ready_pod(kind: Kind, object: &Value) -> bool {
    kind == Kind::Job && object["status"]["ready"] == 0
}

/// When a job or a Workload last started, as its own status says.
pub fn start_time(key: &Key, object: &Value, context: &Context) -> Option<Millis> {
    match key.kind {
        Kind::Workload => context
            .control
            .workloads()
            .admitted_at(&key.name)
            .map(|at| context.clock.offset_of(at).min(context.clock.now)),
        _ => context.clock.read(&object["status"]["startTime"]),
    }
}

/// The condition of a type in an object's status, if it is true.
pub fn true_condition<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    conditions.find(|it| it["type"] == type_ && it["status"] == "True")
}
