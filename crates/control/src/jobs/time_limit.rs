//! Keeping a Workload's annotations about its runs true to its job.
//!
//! A Job's `activeDeadlineSeconds` can be raised while it runs. Where others count on the limit with which it was admitted,
//! that limit stands.

use jiff::{SignedDuration, Timestamp};
use quotum_api::annotations::{ACTIVE_DEADLINE, CHECKPOINT_EVERY, EVICTABLE};
use quotum_engine::Labels;
use quotum_lifecycle::{EvictionReason, RunSpec};
use quotum_reconcile::{Change, Name, Step};
use serde_json::{Value, json};

use crate::view::View;
use crate::workloads::{StatusEditor, WorkloadRecord};

/// The annotations by which a Workload says this of its runs.
pub(super) fn run_annotations(run: &RunSpec) -> Labels {
    let all = [
        (ACTIVE_DEADLINE, run.deadline_seconds.map(|it| it.to_string())),
        (CHECKPOINT_EVERY, run.checkpoint_seconds.map(|it| format!("{it}s"))),
        (EVICTABLE, run.is_evictable.then(|| "true".into())),
    ];
    all.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

/// When a Workload has to stop although its job has since been given longer.
pub(crate) fn end_of_admitted_limit(
    view: View,
    name: &Name,
    record: &WorkloadRecord,
) -> Option<Timestamp> {
    let (admitted, asked) =
        (record.spec.run().deadline_seconds?, view.job_of(record)?.request.run.deadline_seconds);
    if asked.is_some_and(|it| it <= admitted) || !is_relied_on(view, record) {
        return None;
    }
    view.workloads
        .admitted_at(name)?
        .checked_add(SignedDuration::from_secs(admitted.get().into()))
        .ok()
}

/// The next write that follows what a job says of its runs.
pub(super) fn follow_run(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    let request = Some(&view.job_of(record)?.request).filter(|it| it.prebuilt.is_none())?;
    let (old, mut new) = (record.spec.run(), request.run);
    let written = |run: RunSpec| (run.deadline_seconds, run.checkpoint_seconds, run.is_evictable);
    if written(old) == written(new) || !record.may_follow_run(view.now()) {
        return None;
    }
    if record.may_run()
        && end_of_admitted_limit(view, name, record).is_some_and(|at| at <= view.now())
    {
        let mut editor = StatusEditor::new(view, name, record);
        let message = "It has reached the activeDeadlineSeconds with which it was admitted, and others count on its room";
        editor.evict(EvictionReason::Outgrown, "", message);
        return editor.patch();
    }
    if is_relied_on(view, record) {
        new.deadline_seconds = new.deadline_seconds.into_iter().chain(old.deadline_seconds).min();
        new.is_evictable |= old.is_evictable;
    }
    let wanted = run_annotations(&new);
    let patch = [ACTIVE_DEADLINE, CHECKPOINT_EVERY, EVICTABLE]
        .map(|key| (key.to_owned(), json!(wanted.get(key))));
    let patch = json!({"metadata": {"annotations": Value::Object(patch.into_iter().collect())}});
    (written(old) != written(new)).then(|| Change::Patch(patch).into())
}

/// Whether a Workload holds quota that it may owe to what it said of its run. An evicted one owes nothing, and has to
/// follow its job before it queues again, or its next run would get the old limit too.
fn is_relied_on(view: View, record: &WorkloadRecord) -> bool {
    let id = record.id.filter(|_| !record.is_evicted());
    let held = id.and_then(|id| view.lifecycle.reservation(id));
    held.map(|it| it.admission.queue).is_some_and(|queue| {
        view.capacity().has_plans_for(queue)
            || view.lifecycle.queues().cluster(queue).is_some_and(|it| it.is_shortest_first)
    })
}
