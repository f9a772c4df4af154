//! Handing reserved starts to the next leader, in their order. A later start yields to an earlier one, whichever job is older.

use quotum_engine::{Second, StartTime, WorkloadId};
use quotum_lifecycle::Lifecycle;

use super::stored::{StoredStart, WaitsFor};
use super::{WorkloadRecord, Workloads, admission};
use crate::amounts::to_timestamp;
use crate::view::View;

fn stored(record: &WorkloadRecord) -> Option<(&StoredStart, StartTime)> {
    let stored = record.spec.stored.current(&record.status)?;
    let at = stored.start.starts_by.map(|it| Second(it.as_second()));
    let time = match stored.waits_for? {
        WaitsFor::ReservedStart => at.map_or(StartTime::Unknown, StartTime::At),
        WaitsFor::MinRunTime => StartTime::AfterMinRunTime(at?),
        WaitsFor::Victims | WaitsFor::EndOfPreemptionBan => return None,
    };
    Some((&stored.start, time))
}

/// What a Workload has to keep of its reserved start. Its position stays as it is when the starts before it are made.
pub(super) fn to_store(view: View, id: WorkloadId) -> Option<StoredStart> {
    let (capacity, mut position) = (view.capacity(), 0_u32);
    for (other, time, room) in capacity.reserved_starts_beside(capacity.workload(id)?.queue()?) {
        let written = view.workloads.by_id(other).and_then(|(_, it)| stored(it)?.0.position);
        position = position.saturating_add(1).max(written.unwrap_or(0));
        if other == id {
            let room = admission::write(capacity, &view.lifecycle.spec(id).shape, room);
            let starts_by = time.second().map(to_timestamp);
            return Some(StoredStart {
                starts_by,
                position: Some(position),
                admission: Some(Box::new(room)),
                banned: false,
            });
        }
    }
    None
}

/// Tells the lifecycle of the starts that the last leader had reserved.
pub(crate) fn restore_reserved_starts(workloads: &Workloads, lifecycle: &mut Lifecycle) {
    let all =
        workloads.iter().filter_map(|(_, record)| Some((stored(record)?, record, record.id?)));
    let mut all: Vec<_> = all.collect();
    all.sort_unstable_by_key(|((start, _), record, id)| (start.position, record.spec.created, *id));
    for ((start, time), record, id) in all {
        let shape = lifecycle.spec(id).shape.clone();
        let room = start
            .admission
            .as_ref()
            .map(|it| admission::read(lifecycle.capacity_mut(), it, record, &shape));
        lifecycle.restore_reserved_start(id, time, room);
    }
}
