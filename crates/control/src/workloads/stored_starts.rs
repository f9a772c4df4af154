//! Handing reserved and deferred starts to the next leader, in their order. A later start yields to an earlier one,
//! whichever job is older.

use quotum_api::kueue;
use quotum_engine::{Admission, Second, StartTime, WaitCause, WorkloadId};
use quotum_lifecycle::Lifecycle;

use super::stored::{Record, StoredDeferredStart, StoredStart, WaitsFor};
use super::{WorkloadRecord, Workloads, admission};
use crate::amounts::to_timestamp;
use crate::view::View;

fn current(record: &WorkloadRecord) -> Option<&Record> {
    record.spec.stored.current(&record.status)
}

fn stored(record: &WorkloadRecord) -> Option<(&StoredStart, StartTime)> {
    let stored = current(record)?;
    let at = stored.start.starts_by.map(|it| Second(it.as_second()));
    let time = match stored.waits_for? {
        WaitsFor::Victims if stored.start.position.is_none() => return None,
        WaitsFor::ReservedStart | WaitsFor::Victims => at.map_or(StartTime::Unknown, StartTime::At),
        WaitsFor::MinRunTime => StartTime::AfterMinRunTime(at?),
        WaitsFor::EndOfPreemptionBan => return None,
    };
    Some((&stored.start, time))
}

fn stored_deferred(record: &WorkloadRecord) -> Option<&StoredDeferredStart> {
    current(record)?.start.deferred.as_deref()
}

/// What a waiting Workload has to keep for the next leader. One that waits for victims keeps its reserved start too, or
/// the later starts would come before it.
pub(super) fn to_store(
    view: View,
    id: WorkloadId,
    cause: WaitCause,
) -> (Option<WaitsFor>, StoredStart) {
    let is_preempting = matches!(cause, WaitCause::Preempting { .. });
    let is_banned =
        matches!(cause, WaitCause::PreemptionBanned | WaitCause::Reserved { is_banned: true, .. });
    let (waits_for, start) = match reserved_start(view, id) {
        Some((StartTime::At(_) | StartTime::Unknown, start)) => {
            let waits_for = if is_preempting { WaitsFor::Victims } else { WaitsFor::ReservedStart };
            (Some(waits_for), StoredStart { banned: is_banned, ..start })
        }
        _ if is_preempting => (Some(WaitsFor::Victims), StoredStart::default()),
        _ if is_banned => (Some(WaitsFor::EndOfPreemptionBan), StoredStart::default()),
        Some((StartTime::AfterMinRunTime(_), start)) => (Some(WaitsFor::MinRunTime), start),
        None => (None, StoredStart::default()),
    };
    let awaits_victims = is_preempting || matches!(cause, WaitCause::AwaitingVictims { .. });
    let deferred = awaits_victims.then(|| deferred_start(view, id)).flatten();
    (waits_for, StoredStart { deferred, ..start })
}

fn reserved_start(view: View, id: WorkloadId) -> Option<(StartTime, StoredStart)> {
    let all = view.capacity().reserved_starts_beside(view.capacity().workload(id)?.queue()?);
    let all = all.map(|(id, time, room)| (id, (time, room)));
    let (position, (time, room)) = find(view, id, all, |it| stored(it)?.0.position)?;
    let start = StoredStart {
        starts_by: time.second().map(to_timestamp),
        position: Some(position),
        admission: Some(Box::new(write(view, id, room))),
        ..StoredStart::default()
    };
    Some((time, start))
}

/// A Workload's deferred start, if it may have passed a reserved start or run into a grant. Any other is worked out
/// again from its victims, which saves a write.
fn deferred_start(view: View, id: WorkloadId) -> Option<Box<StoredDeferredStart>> {
    let capacity = view.capacity();
    let queue = capacity.workload(id)?.queue().filter(|it| capacity.has_plans_for(*it))?;
    let all = capacity.deferred_starts_beside(queue);
    let (position, room) = find(view, id, all, |it| Some(stored_deferred(it)?.position))?;
    Some(Box::new(StoredDeferredStart { position, admission: write(view, id, room) }))
}

/// A workload's start among `all`, with a position that stays as it is when the starts before it are made.
fn find<T>(
    view: View,
    id: WorkloadId,
    mut all: impl Iterator<Item = (WorkloadId, T)>,
    written: impl Fn(&WorkloadRecord) -> Option<u32>,
) -> Option<(u32, T)> {
    let mut position = 0_u32;
    all.find_map(|(other, start)| {
        let written = view.workloads.by_id(other).and_then(|(_, it)| written(it));
        position = position.saturating_add(1).max(written.unwrap_or(0));
        (other == id).then_some((position, start))
    })
}

fn write(view: View, id: WorkloadId, room: &Admission) -> kueue::Admission {
    admission::write(view.capacity(), &view.lifecycle.spec(id).shape, room)
}

/// Tells the lifecycle of the starts that the last leader had reserved or deferred.
pub(crate) fn restore_starts(workloads: &Workloads, lifecycle: &mut Lifecycle) {
    let read = |lifecycle: &mut Lifecycle, room, record, id| {
        let shape = lifecycle.spec(id).shape.clone();
        admission::read(lifecycle.capacity_mut(), room, record, &shape)
    };
    for ((start, time), record, id) in in_order(workloads, stored, |it| it.0.position) {
        let room = start.admission.as_deref().map(|it| read(lifecycle, it, record, id));
        lifecycle.restore_reserved_start(id, time, room);
    }
    for (start, record, id) in in_order(workloads, stored_deferred, |it| Some(it.position)) {
        let room = read(lifecycle, &start.admission, record, id);
        lifecycle.restore_deferred_start(id, room);
    }
}

fn in_order<'a, T>(
    workloads: &'a Workloads,
    start_of: impl Fn(&'a WorkloadRecord) -> Option<T>,
    position: impl Fn(&T) -> Option<u32>,
) -> Vec<(T, &'a WorkloadRecord, WorkloadId)> {
    let all = workloads.iter().filter_map(|(_, it)| Some((start_of(it)?, it, it.id?)));
    let mut all: Vec<_> = all.collect();
    all.sort_unstable_by_key(|(start, record, id)| (position(start), record.spec.created, *id));
    all
}
