//! The write that says on a waiting Workload why it waits.

use std::sync::Arc;

use quotum_api::config::Gate;
use quotum_api::kueue::names::conditions::QUOTA_RESERVED;
use quotum_engine::{State, Wait, WaitCause};
use quotum_lifecycle::NotQueuedReason;
use quotum_reconcile::{Importance, Name, Step};

use super::pending_reasons::{PendingReason, has_outdated_reason};
use super::{StatusEditor, WorkloadEditor, WorkloadRecord, admission, stored_starts};
use crate::explain::{self, Explanation, WaitReason};
use crate::pod_usage::PodUsage;
use crate::view::View;

/// Whether there may be something to say about why a Workload waits. As in Kueue, one that has
/// never been the head of its queue gets no message, so a long backlog costs no writes.
pub(crate) fn has_report(view: View, record: &WorkloadRecord) -> bool {
    let state = record.id.and_then(|id| view.capacity().workload(id)).map(|it| &it.state);
    record.was_tried
        || unlisted_checks(view, record).is_some()
        || state == Some(&State::NotQueued)
        || has_outdated_reason(view, record)
        || (record.reservation().is_none()
            && view.configuration().is_on(Gate::UnadmittedWorkloadsExplicitStatus))
        || record.refusals.as_ref().is_some_and(|it| it.is_unwritable)
}

/// The checks that a Workload without quota should list, if it lists others. Those of an earlier reservation stay, since
/// they count its retries.
fn unlisted_checks(view: View, record: &WorkloadRecord) -> Option<Vec<Arc<str>>> {
    let spec = view
        .lifecycle
        .spec(record.id.filter(|_| record.reservation().is_none() && !record.is_evicted())?);
    let checks = view.lifecycle.queues().checks_for_all(spec.local_queue, view.capacity());
    let listed = record.status.admission_checks.iter().map(|it| &*it.name);
    listed.ne(checks.iter().map(|it| &**it)).then_some(checks)
}

/// The write that says on a waiting Workload why it waits.
pub(crate) fn next_report(
    editor: &mut WorkloadEditor,
    name: &Name,
    pods: &PodUsage,
) -> Option<Step> {
    let (view, record) = (editor.view(pods), editor.workloads.get(name)?);
    let id = record.id?;
    let has_quota = view.lifecycle.reservation(id).is_some() || record.reservation().is_some();
    if has_quota || !(has_report(view, record) || view.lifecycle.is_blocked()) {
        return None;
    }
    let explanation = explain::for_condition(editor, id, pods)?;
    let reason = PendingReason::of(editor.view(pods), id, &explanation.reason)?;
    let step = write_why_it_waits(editor.view(pods), name, reason, explanation);
    if step.is_none() {
        editor.record_mut(name).was_tried = false;
    }
    step
}

fn write_why_it_waits(
    view: View,
    name: &Name,
    reason: PendingReason,
    why: Explanation,
) -> Option<Step> {
    let record = view.workloads.get(name)?;
    let (waits_for, start) = match &why.reason {
        WaitReason::Quota(wait) => stored_starts::to_store(view, record.id?, wait.cause),
        _ => Default::default(),
    };
    if record.may_be_annotated()
        && let Some(step) = record.spec.stored.before_message(&record.status, waits_for, start)
    {
        return Some(step);
    }
    let mut editor = StatusEditor::new(view, name, record);
    let reason = editor.set_pending(reason, &why.message);
    editor.expect_pods();
    if let Some(checks) = unlisted_checks(view, record) {
        editor.list_checks(&checks);
    }
    if let WaitReason::Quota(_) = why.reason {
        editor.status.resource_requests =
            admission::requests(view.capacity(), &view.lifecycle.spec(record.id?).shape);
    }
    if record.status.condition(QUOTA_RESERVED).is_none_or(|old| old.reason != reason)
        && let Some(importance) = importance_of(&why.reason)
    {
        editor.announce(importance, reason, why.message);
    }
    editor.apply()
}

/// The kind of Event that a new reason for waiting gets. As in Kueue, a failed attempt is a warning.
fn importance_of(reason: &WaitReason) -> Option<Importance> {
    use NotQueuedReason as NotQueued;
    match reason {
        WaitReason::Quota(Wait { cause: WaitCause::Behind { .. }, .. })
        | WaitReason::NotQueued(NotQueued::Deactivated) => None,
        WaitReason::NotQueued(NotQueued::Invalid(_) | NotQueued::Unsupported(_)) => {
            Some(Importance::Warning)
        }
        WaitReason::Quota(_)
        | WaitReason::NotQueued(
            NotQueued::NamespaceMismatch | NotQueued::PodsRefused(_) | NotQueued::OverBudget(_),
        ) => Some(Importance::RoutineWarning),
        _ => Some(Importance::Routine),
    }
}
