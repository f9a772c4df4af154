//! What is written of a preemption, and how the next leader takes it up.
//!
//! A victim names its preemptor, and a waiting Workload says whether it waits for victims or is
//! banned from preempting. Both are in an annotation, which is written first. Only for a Workload
//! that Kueue or an earlier release wrote are they read from the messages of its conditions.

use foldhash::HashMap;
use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{EVICTED, PREEMPTED, QUOTA_RESERVED};
use quotum_engine::{Decision, PreemptionReason, WorkloadId};
use quotum_lifecycle::{Capacity, EvictionReason, Lifecycle};
use quotum_reconcile::{Context, Event, Importance, Name, Step};

use super::stored::{PreemptedBy, WaitsFor};
use super::{StatusEditor, WorkloadRecord, Workloads};
use crate::catalog::Quotas;

pub(crate) const PREEMPTION_BANNED: &str = "Preempting would repeat a loop of evictions";
pub(crate) const PREEMPTING: &str = "Pending the preemption of";
const OPENING: &str = "Preempted to accommodate a workload (UID: ";
const UNKNOWN: &str = "UNKNOWN";

/// A victim's last preemption, as of the moment when it was decided. The preemptor may be gone by
/// the time that it is written.
#[derive(Clone)]
pub(super) struct Preemption {
    pub preemptor: WorkloadId,
    stored: PreemptedBy,
    message: String,
    /// What both Events say of the two priorities.
    priorities: String,
    event_for_preemptor: Option<Event>,
}

/// The reason of a `Preempted` condition, and the words for it in the message.
fn wording(reason: PreemptionReason) -> (&'static str, &'static str) {
    match reason {
        PreemptionReason::Priority => ("InClusterQueue", "prioritization in the ClusterQueue"),
        PreemptionReason::Reclamation => ("InCohortReclamation", "reclamation within the cohort"),
        PreemptionReason::FairSharing => ("InCohortFairSharing", "Fair Sharing within the cohort"),
        PreemptionReason::ReservedStart => (
            "ReservedStart",
            "its reserved start, for which this workload said that it can be evicted",
        ),
        PreemptionReason::QuotaGrant => {
            ("QuotaGrant", "the nodes that it needs for the quota of a QuotaGrant")
        }
        PreemptionReason::OverBudget => {
            ("OverBudget", "a spent budget of GPU-hours, under which this workload yields")
        }
        PreemptionReason::ReclamationWhileBorrowing => {
            ("InCohortReclaimWhileBorrowing", "reclamation within the cohort while borrowing")
        }
    }
}

/// Stores a decision in the digest of the Workload that it is about, so that its status can describe it later.
pub(crate) fn note_decision(
    workloads: &mut Workloads,
    decision: Decision,
    capacity: &Capacity,
    context: &mut Context,
) {
    let (Decision::Tried(id) | Decision::Evicted { victim: id, .. }) = decision else { return };
    let Some(name) = workloads.names.get(id) else { return };
    let preemption = match decision {
        Decision::Evicted { preemptor, reason, .. } => {
            Some(Box::new(describe(workloads, capacity, (name, id), preemptor, reason)))
        }
        _ => None,
    };
    let Some(record) = workloads.records.get_mut(name) else {
        return debug_assert!(false, "{name} has an id and no digest");
    };
    if preemption.is_some() {
        record.preemption = preemption;
    } else {
        record.was_tried = true;
        context.mark_for_report(Kind::Workload, name);
    }
}

fn describe(
    workloads: &Workloads,
    capacity: &Capacity,
    (victim, victim_id): (&Name, WorkloadId),
    preemptor: WorkloadId,
    reason: PreemptionReason,
) -> Preemption {
    let names_above = |id: WorkloadId| -> Vec<&str> {
        let queue = capacity.workload(id).and_then(|it| it.queue());
        debug_assert!(queue.is_some(), "a party to a preemption is in no queue");
        queue.into_iter().flat_map(|it| capacity.path(it)).map(|it| capacity.name_of(it)).collect()
    };
    let path = |names: &[&str]| names.iter().rev().flat_map(|it| ["/", it]).collect::<String>();
    let (above_preemptor, above_victim) = (names_above(preemptor), names_above(victim_id));
    let (ours, theirs, why) = (path(&above_preemptor), path(&above_victim), wording(reason).1);
    let object = workloads.by_id(preemptor);
    let uid = object.map(|(_, it)| it.meta.uid.clone());
    let job_uid = object.and_then(|(_, it)| it.spec.job_uid_label.as_deref()).unwrap_or(UNKNOWN);
    let priority = |id| {
        let effective = capacity.workload(id).map_or(0, |it| it.priority);
        let of_object =
            workloads.by_id(id).map(|(_, it)| (it.spec.priority, it.spec.priority_boost));
        let (base, boost) = of_object.unwrap_or((effective, 0));
        format!("effective priority: {effective} (base: {base}, boost: {boost})")
    };
    let priorities =
        format!("preemptor {}; preemptee {}", priority(preemptor), priority(victim_id));
    Preemption {
        preemptor,
        message: format!(
            "{OPENING}{}, JobUID: {job_uid}) due to {why}; preemptor path: {ours}; preemptee path: {theirs}",
            uid.as_deref().unwrap_or(UNKNOWN)
        ),
        stored: PreemptedBy {
            uid,
            cluster_queue: above_preemptor.first().copied().unwrap_or("").into(),
        },
        event_for_preemptor: object.map(|(name, record)| {
            let uid = workloads.get(victim).map_or(UNKNOWN, |it| &it.meta.uid);
            let queue = above_victim.first().unwrap_or(&UNKNOWN);
            let message = format!(
                "Preempted workload {victim} (UID: {uid}) in ClusterQueue {queue}; {priorities}"
            );
            let event = record.meta.event(name.key(Kind::Workload), "PreemptedWorkload", message);
            Event { importance: Importance::Notable, ..event }
        }),
        priorities,
    }
}

/// The write of the annotation that has to be stored before a preemption is written, if one is needed.
pub(super) fn store(record: &WorkloadRecord) -> Option<Step> {
    if !record.may_be_annotated() {
        return None;
    }
    let preemption = record.preemption.as_ref()?;
    record.spec.stored.before_preemption(&record.status, preemption.stored.clone())
}

pub(super) fn write(editor: &mut StatusEditor, record: &WorkloadRecord, reason: PreemptionReason) {
    let Some(Preemption { message, priorities, event_for_preemptor, .. }) =
        record.preemption.as_deref()
    else {
        return debug_assert!(false, "a preemption is to be written that was never noted");
    };
    editor.evict(EvictionReason::Preempted, "", message);
    editor.set(PREEMPTED, true, wording(reason).0, message);
    editor.announce(Importance::Notable, PREEMPTED, format!("{message}; {priorities}"));
    editor.events.extend(event_for_preemptor.clone());
}

/// The ClusterQueue of the preemptor of a Workload that this replica has just preempted.
pub(super) fn preempting_queue(record: &WorkloadRecord) -> &str {
    let stored = record.spec.stored.current(&record.status).and_then(|it| it.preempted_by.as_ref());
    stored.or(record.preemption.as_ref().map(|it| &it.stored)).map_or("", |it| &it.cluster_queue)
}

/// Tells the lifecycle of the preemptions and bans that the last leader had written.
pub(crate) fn restore_preemptions(
    workloads: &Workloads,
    quotas: &Quotas,
    lifecycle: &mut Lifecycle,
) {
    let by_uid: HashMap<&str, &WorkloadRecord> =
        workloads.iter().map(|(_, it)| (&*it.meta.uid, it)).collect();
    for (_, victim) in workloads.iter() {
        if let (Some(id), Some(uid)) = (victim.id, preemptor_of(victim)) {
            let preemptor = by_uid.get(uid).filter(|it| still_waits_for(it, victim));
            lifecycle.restore_preemption(preemptor.and_then(|it| it.id), id);
        }
    }
    // An edit of a quota ends a ban, and the last leader may not have seen one.
    if quotas.cluster_queues().any(|it| it.has_unseen_edit()) {
        return;
    }
    for (_, record) in workloads.iter() {
        let is_banned = match waits_for(record) {
            Some(WaitsFor::ReservedStart) => {
                record.spec.stored.current(&record.status).is_some_and(|it| it.start.banned)
            }
            other => other == Some(WaitsFor::EndOfPreemptionBan),
        };
        if let Some(id) = record.id.filter(|_| is_banned) {
            lifecycle.restore_preemption_ban(id);
        }
    }
}

/// The UID of the preemptor of a Workload that has not had quota since.
fn preemptor_of(victim: &WorkloadRecord) -> Option<&str> {
    let preempted = victim.true_condition(PREEMPTED)?;
    match victim.spec.stored.current(&victim.status).and_then(|it| it.preempted_by.as_ref()) {
        Some(stored) => Some(stored.uid.as_deref().unwrap_or(UNKNOWN)),
        None => Some(preempted.message.strip_prefix(OPENING)?.split_once(',')?.0),
    }
}

fn waits_for(record: &WorkloadRecord) -> Option<WaitsFor> {
    let message =
        &record.status.condition(QUOTA_RESERVED).filter(|it| it.status == "False")?.message;
    match record.spec.stored.current(&record.status) {
        Some(stored) => stored.waits_for,
        None if message.ends_with(PREEMPTION_BANNED) => Some(WaitsFor::EndOfPreemptionBan),
        None => message.contains(PREEMPTING).then_some(WaitsFor::Victims),
    }
}

/// Whether a preemptor still waits for its victim's quota. It has had its turn if it was evicted since, or if it says
/// that it waits for something else now that the victim has stopped.
fn still_waits_for(preemptor: &WorkloadRecord, victim: &WorkloadRecord) -> bool {
    let since =
        |record: &WorkloadRecord, type_| Some(record.true_condition(type_)?.last_transition_time.0);
    let has_said_nothing = preemptor.status.condition(QUOTA_RESERVED).is_none();
    since(preemptor, EVICTED) <= since(victim, PREEMPTED)
        && (victim.reservation().is_some()
            || has_said_nothing
            || waits_for(preemptor) == Some(WaitsFor::Victims))
}
