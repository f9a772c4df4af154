//! What comes of a write to a Workload, its job or its pods that keeps failing.

use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_api::kueue::names::conditions::EVICTED;
use quotum_lifecycle::Eviction;
use quotum_reconcile::{Key, Name, Outcome};

use super::{WorkloadEditor, WorkloadRecord};
use crate::jobs::workload_of_job;
use crate::pod_usage::PodUsage;
use crate::view::View;

// The backoff doubles, so a write has been failing for about as long as its next retry is away.
// Giving up a start or a write of unknown outcome costs more than choosing another victim.
const REFUSED_STOP: SignedDuration = SignedDuration::from_secs(3);
const REFUSED_START: SignedDuration = SignedDuration::from_secs(12);
const UNKNOWN_OUTCOME: SignedDuration = SignedDuration::from_secs(25);

/// How long a victim may keep running although every write to it succeeds, before preemptors look elsewhere.
const STOP_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// Like `STOP_TIMEOUT`, for a suspended job that still counts pods, since it may have some that quotum cannot see.
const SUSPENDED_TIMEOUT: SignedDuration = SignedDuration::from_hours(6);

/// Handles a write that may have failed, and that is not tried again before `retry_at`.
pub(crate) fn note_failed_write(
    editor: &mut WorkloadEditor,
    target: &Key,
    outcome: &Outcome,
    retry_at: Timestamp,
    pods: &PodUsage,
) {
    let view = editor.view(pods);
    let (now, is_refused) = (view.now(), *outcome == Outcome::Refused);
    let backoff = now.duration_until(retry_at);
    if !is_refused && (*outcome != Outcome::Unknown || backoff < UNKNOWN_OUTCOME) {
        return;
    }
    let name = match target.kind {
        Kind::Workload => Some(&target.name),
        Kind::Pod => pods.workload_of(&target.name),
        _ => view.jobs.get(target).and_then(|job| workload_of_job(view, job)),
    };
    let Some((name, record)) = name.and_then(|it| Some((it.clone(), view.workloads.get(it)?)))
    else {
        return;
    };
    let Some(id) = record.id else { return };
    let (is_own, is_being_evicted) = (target.kind == Kind::Workload, view.is_being_evicted(record));
    let is_unstarted =
        view.job_of(record).is_some_and(|job| job.key == *target && job.is_suspended);
    let is_reservation = is_own && view.lifecycle.unwritten_reservation(id).is_some();
    let is_start = is_unstarted && record.may_run() && !is_being_evicted;
    let is_stop =
        record.reservation().is_some() && (record.is_evicted() || (is_own && is_being_evicted));

    let refusals = editor.record_mut(&name).refusals.get_or_insert_default();
    if is_own && !is_reservation {
        refusals.skip_annotations(now);
    }
    if is_reservation {
        refusals.refuse_admission(now, retry_at);
        if !is_refused {
            refusals.set_aside(now);
        }
    } else if is_start && backoff >= REFUSED_START {
        refusals.refuse_admission(now, retry_at);
        refusals.set_aside(now);
        editor.lifecycle.evict(id, Eviction::StartRefused);
    } else if is_stop && backoff >= REFUSED_STOP {
        pass_over(editor, &name);
    } else {
        return;
    }
    editor.sync(&name, pods);
}

/// Lets the preemptor of a victim that cannot be stopped choose another, if it still may.
fn pass_over(editor: &mut WorkloadEditor, victim: &Name) {
    let (now, is_in_doubt) =
        (editor.context.now, editor.context.is_in_doubt(Kind::Workload, victim));
    let record = editor.record_mut(victim);
    // A victim whose eviction is certainly not written comes to no harm, so there is no limit to those.
    let (id, is_harmed) = (record.id, record.is_evicted() || is_in_doubt);
    let is_new = !record.refusals.get_or_insert_default().is_passed_over(now);
    let preemptor = record.preemption.as_ref().map(|it| it.preemptor);
    if is_harmed
        && is_new
        && let Some(name) = preemptor.and_then(|it| editor.workloads.names.get(it)).cloned()
        && !editor.record_mut(&name).refusals.get_or_insert_default().give_up_victim(now)
    {
        return;
    }
    editor.record_mut(victim).refusals.get_or_insert_default().pass_over(now);
    if let (Some(id), false) = (id, is_harmed) {
        editor.lifecycle.cancel_preemption(id);
    }
}

/// Whether preemptors should look elsewhere than to this Workload.
pub(super) fn is_unstoppable(view: View, name: &Name, record: &WorkloadRecord) -> bool {
    record.refusals.as_ref().is_some_and(|it| it.is_passed_over(view.now()))
        || stop_deadline(view, name, record).is_some_and(|at| at <= view.now())
}

/// When to give up on a victim that keeps running although every write to it succeeds, as when its controller is down.
pub(super) fn stop_deadline(view: View, name: &Name, record: &WorkloadRecord) -> Option<Timestamp> {
    let evicted = record.reservation().and(record.true_condition(EVICTED))?;
    // Before this leader, there may have been nobody to stop it or to release it.
    let told_at =
        evicted.last_transition_time.0.max(view.context.leading_since.unwrap_or(Timestamp::MAX));
    let pods = view.pod_usage.of(name);
    let (since, timeout) = match view.job_of(record) {
        // Its pods have their grace period, however long.
        _ if pods.holding > pods.staying => (view.now(), STOP_TIMEOUT),
        Some(job) if job.is_suspended => (told_at, SUSPENDED_TIMEOUT),
        _ => (told_at, STOP_TIMEOUT),
    };
    since.checked_add(timeout).ok()
}
