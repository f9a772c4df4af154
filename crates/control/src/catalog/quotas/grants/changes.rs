//! The changes of quota that are ahead, as the engine is told of them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use quotum_engine::{QuotaChange, Second};
use quotum_lifecycle::Capacity;

use super::{Quotas, add, whole};

/// Tells the engine of the starts and ends that are to come, with ends first. Before them comes the release of what is
/// withheld, so that a job which waits for it neither counts as too large nor loses its reserved start.
pub(super) fn announce_changes(quotas: &mut Quotas, capacity: &mut Capacity, now: Timestamp) {
    let grants = &quotas.grants;
    let release = grants.withheld_since.map(|since| {
        let released = grants.withheld.keys().filter_map(|key @ (node, flavor_resource)| {
            Some((*node, *flavor_resource, whole(*key, quotas, capacity)?))
        });
        let at = Second(since.as_second());
        QuotaChange { at, applies_to_unlimited_from: None, quotas: released.collect() }
    });
    let mut moved = grants.in_force.clone();
    let accepted = grants.records.values().filter(|it| !it.transfers().is_empty());
    let events = accepted.flat_map(|it| [(it.spec.end.0, -1, it), (it.spec.start.0, 1, it)]);
    let mut events: Vec<_> = events.filter(|(at, ..)| *at > now).collect();
    events.sort_by_key(|(at, sign, _)| (*at, *sign));
    let first = events.first().map(|(at, ..)| *at);
    let changes = events.into_iter().map(|(at, sign, grant)| {
        add(&mut moved, grant.transfers(), sign);
        let changed = grant.moved_quotas().collect::<BTreeSet<_>>().into_iter().filter_map(
            |key @ (node, flavor_resource)| {
                Some((
                    node,
                    flavor_resource,
                    moved[&key].applied_to(quotas.declared(key, capacity)?),
                ))
            },
        );
        let at = Second(at.as_second());
        // The recipient's own jobs need no limit, so none counts as running past an end.
        let lead =
            (sign > 0).then(|| Second(at.0.saturating_sub(grant.spec.lead_time.0.as_secs())));
        QuotaChange { at, applies_to_unlimited_from: lead, quotas: changed.collect() }
    });
    let changes = release.into_iter().chain(changes).collect();
    capacity.set_quota_changes(changes);
    quotas.grants.next_change = first;
}
