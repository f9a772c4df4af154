//! Handing reserved starts to the next leader, in their order. A later start yields to an earlier one, whichever job is older.

use quotum_engine::{Second, WorkloadId};
use quotum_lifecycle::Lifecycle;

use super::stored::{StoredStart, WaitsFor};
use super::{WorkloadRecord, Workloads};
use crate::amounts::to_timestamp;
use crate::view::View;

fn stored(record: &WorkloadRecord) -> Option<StoredStart> {
    let stored = record.spec.stored.current(&record.status)?;
    (stored.waits_for == Some(WaitsFor::ReservedStart)).then_some(stored.start)
}

/// What a Workload has to keep of its reserved start. Its position stays as it is when the starts before it are made.
pub(super) fn to_store(view: View, id: WorkloadId, at: Option<Second>) -> StoredStart {
    let capacity = view.capacity();
    let root = |id| capacity.path(capacity.workload(id)?.queue()?).last();
    let (own, mut position) = (root(id), 0_u32);
    for (other, ..) in capacity.reserved_starts().filter(|it| root(it.0) == own) {
        let written = view.workloads.by_id(other).and_then(|(_, it)| stored(it)?.position);
        position = position.saturating_add(1).max(written.unwrap_or(0));
        if other == id {
            break;
        }
    }
    StoredStart { starts_by: at.map(to_timestamp), position: Some(position) }
}

/// Tells the lifecycle of the starts that the last leader had reserved.
pub(crate) fn restore_reserved_starts(workloads: &Workloads, lifecycle: &mut Lifecycle) {
    let all = workloads.iter().filter_map(|(_, record)| {
        let StoredStart { starts_by, position } = stored(record)?;
        Some((position, record.spec.created, record.id?, starts_by))
    });
    let mut all: Vec<_> = all.collect();
    all.sort_unstable();
    for (.., id, at) in all {
        lifecycle.restore_reserved_start(id, at.map(|it| Second(it.as_second())));
    }
}
