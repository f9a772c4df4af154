//! Jobs that a snapshot or a dump shows while they stop.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::EVICTED;
use quotum_control::OwnerReport;
use quotum_ledger::Millis;
use quotum_reconcile::Key;
use serde_json::Value;

use super::workload_of;
use crate::context::Context;
use crate::stand_ins::statuses::true_condition;

pub fn is_leaving(key: &Key, context: &Context) -> bool {
    let is_deleting = |it: &Value| !it["metadata"]["deletionTimestamp"].is_null();
    key.kind == Kind::Workload
        && (context.control.owner_patch(&key.name, OwnerReport::Stopped).is_some()
            || (context.clock.is_at_start()
                && context.store.get_without_status(key).is_some_and(is_deleting)))
}

/// When an object from a cluster was told to stop. Absent after the first instant of a run.
pub fn stopping_since(key: &Key, context: &Context) -> Option<Millis> {
    if !context.clock.is_at_start() {
        return None;
    }
    let workload = workload_of(key, context.control).map(|it| it.key(Kind::Workload));
    let evicted = workload.and_then(|it| true_condition(context.store.get(&it)?, EVICTED));
    let deleted = &context.store.get(key)?["metadata"]["deletionTimestamp"];
    let times = evicted.map(|it| &it["lastTransitionTime"]).into_iter().chain([deleted]);
    times.filter_map(|it| context.clock.read(it)).min()
}
