//! A descriptor's status, and the Events that go with its changes.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quotum_api::descriptor::{
    DescriptorStatus, OUT_OF_POLICY, PolicyState, RIGHTSIZE_SCHEDULED, RIGHTSIZED,
};
use quotum_api::{GoDuration, Kind};
use quotum_reconcile::{Change, Event, Importance, Key, Name, Stamp, Step};
use serde_json::json;

use super::wording::{ConditionText, NOT_FOUND, past_cuts, plan, verdict};
use super::{Descriptor, QuotaRecord, RightsizingReconciler, history};
use crate::{Fault, Settings, Unread, Verdict};

const DAMAGED: &str = "HistoryDamaged";

impl RightsizingReconciler {
    pub(super) fn status_step(&self, name: &Name, now: Timestamp) -> Option<Step> {
        let descriptor = self.descriptors.get(name)?;
        let (old, terms) = (&descriptor.status, self.terms(descriptor));
        let is_faulty = terms.is_err();
        let (mut status, conditions) = match terms {
            Ok((watched, _, settings)) => {
                self.describe(descriptor.quota.as_ref().ok()?, watched, settings)?
            }
            Err(fault) => {
                // A quota that is made anew has no past, but one that is only missing from a list has.
                let history =
                    descriptor.quota.as_ref().map(|it| history::name_for(it, &self.namespace));
                let is_kept =
                    history.is_ok_and(|it| self.histories.get(&it).is_some_and(|it| it.is_kept()));
                describe_fault((is_kept || fault.reason != NOT_FOUND).then_some(old), fault)
            }
        };
        status.conditions = old.conditions.clone();
        let stamp = Stamp { now, generation: descriptor.meta.generation };
        for (type_, (truth, reason, message)) in
            [OUT_OF_POLICY, RIGHTSIZE_SCHEDULED, RIGHTSIZED].into_iter().zip(conditions)
        {
            stamp.set(&mut status.conditions, type_, truth, reason, &message);
        }
        // A merge would keep the resources that the quota no longer has.
        let replace = json!({"op": "add", "path": "/status", "value": status});
        let events = events(name, descriptor, &status, is_faulty);
        (status != *old).then(|| Step { events, ..Change::StatusOperations(vec![replace]).into() })
    }

    fn describe(
        &self,
        key: &Key,
        watched: &QuotaRecord,
        settings: &Settings,
    ) -> Option<(DescriptorStatus, [ConditionText; 3])> {
        let (history, judgement) =
            (self.histories.get(&watched.history)?, watched.judgement.as_deref()?);
        let (record, actual) = (history.record.as_ref()?, watched.quota.amounts());
        let mut verdict = verdict(
            judgement,
            &watched.quota,
            self.lost_watches_of(key).next().unwrap_or(key.kind),
        );
        if judgement.verdict == Verdict::Observing
            && let Some(at) = record.damaged
            && at.duration_until(judgement.to) < judgement.window
        {
            let why = match &history.unread {
                Some(Unread::Damaged(why)) => format!(" ({why})"),
                _ => String::new(),
            };
            let message = format!(
                "At {at:.0} the history could not be read{why}, so it counts as a gap. {}",
                verdict.2
            );
            verdict = (false, DAMAGED, message);
        }
        if let Some(class) = &watched.quota.priority_class {
            verdict.2 = format!("Priority class {class}: {}", verdict.2);
        }
        let before_cuts = record.before_cuts(&watched.quota);
        let conditions = [
            verdict,
            plan(judgement, &watched.quota),
            past_cuts(record.last_cut, &before_cuts, &actual),
        ];
        let time = |now| Stamp { now, generation: None }.time();
        let status = DescriptorStatus {
            observation_window_start: Some(time(judgement.from)),
            observation_window_end: Some(time(judgement.to)),
            observation_window_length: Some(GoDuration(judgement.window)),
            quota_rightsizing_enabled: Some(settings.is_enabled),
            policy_state: match judgement.verdict {
                Verdict::Observing | Verdict::Unwatched => None,
                Verdict::OutOfPolicy(_) => Some(PolicyState::OutOfPolicy),
                _ => Some(PolicyState::InPolicy),
            },
            grace_period_length: Some(GoDuration(settings.grace_period)),
            scheduled_rightsize_date: judgement.due().map(Time),
            actual_quota: actual,
            proposed_quota: judgement.proposal.clone(),
            pre_rightsize_quota: before_cuts,
            max_used_quota: judgement.peak.clone(),
            p95_used_quota: judgement.p95.clone(),
            avg_used_quota: judgement.mean.clone(),
            last_rightsize_time: record.last_cut.map(time),
            conditions: Vec::new(),
        };
        Some((status, conditions))
    }
}

fn describe_fault(
    past: Option<&DescriptorStatus>,
    Fault { reason, message }: Fault,
) -> (DescriptorStatus, [ConditionText; 3]) {
    let status = DescriptorStatus {
        actual_quota: past.map(|it| it.actual_quota.clone()).unwrap_or_default(),
        pre_rightsize_quota: past.map(|it| it.pre_rightsize_quota.clone()).unwrap_or_default(),
        last_rightsize_time: past.and_then(|it| it.last_rightsize_time.clone()),
        ..DescriptorStatus::default()
    };
    let was_cut =
        past.and_then(|it| it.condition(RIGHTSIZED)).is_some_and(|it| it.status == "True");
    (status, [false, false, was_cut].map(|truth| (truth, reason, message.clone())))
}

fn events(
    name: &Name,
    descriptor: &Descriptor,
    new: &DescriptorStatus,
    is_faulty: bool,
) -> Vec<Event> {
    let old = &descriptor.status;
    let changed = |type_| {
        new.condition(type_)
            .filter(|it| old.condition(type_).is_none_or(|old| old.reason != it.reason))
    };
    let message = |type_| new.condition(type_).map_or("", |it| &it.message);
    let is_cut = new.last_rightsize_time > old.last_rightsize_time;
    let (was_due, due) = (&old.scheduled_rightsize_date, &new.scheduled_rightsize_date);
    let events = [
        changed(OUT_OF_POLICY)
            .filter(|it| it.status == "True")
            .map(|it| (OUT_OF_POLICY, &*it.message)),
        changed(OUT_OF_POLICY)
            .filter(|it| is_faulty || it.reason == DAMAGED)
            .map(|it| (&*it.reason, &*it.message)),
        (due.is_some() && due != was_due)
            .then(|| (RIGHTSIZE_SCHEDULED, message(RIGHTSIZE_SCHEDULED))),
        (was_due.is_some() && due.is_none() && !is_cut)
            .then(|| ("RightsizeCancelled", message(RIGHTSIZE_SCHEDULED))),
        is_cut.then(|| (RIGHTSIZED, message(RIGHTSIZED))),
        changed(RIGHTSIZED)
            .filter(|it| it.reason == "Reverted")
            .map(|it| ("Reverted", &*it.message)),
    ];
    let events = events.into_iter().flatten().map(|(reason, message)| {
        let event = descriptor.meta.event(name.key(Kind::ResourceQuotaDescriptor), reason, message);
        match reason {
            "RightsizeCancelled" | "Reverted" => event,
            _ => Event { importance: Importance::Warning, ..event },
        }
    });
    events.collect()
}
