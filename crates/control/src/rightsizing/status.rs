//! A descriptor's status, and the Events that go with its changes.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quotum_api::annotations::RIGHTSIZING;
use quotum_api::descriptor::{
    Amounts, DescriptorStatus, OUT_OF_POLICY, PolicyState, RIGHTSIZE_SCHEDULED, RIGHTSIZED,
};
use quotum_api::{GoDuration, Kind};
use quotum_usage::{Fault, Judgement, Plan, Record, Settings, Verdict};
use serde_json::json;

use super::{Descriptor, Rightsizer, Watched};
use crate::conditions::Stamp;
use crate::write::Step;
use crate::{Change, Name, Notice};

const DAMAGED: &str = "HistoryDamaged";

/// Whether a condition is true, its reason and its message.
type Said = (bool, &'static str, String);

impl Rightsizer {
    pub(super) fn status_step(&self, name: &Name, now: Timestamp) -> Option<Step> {
        let descriptor = self.descriptors.get(name)?;
        let (old, standing) = (&descriptor.status, self.standing(descriptor));
        let is_faulty = standing.is_err();
        let (mut status, said) = match standing {
            Ok((watched, _, settings)) => self.describe(watched, settings)?,
            Err(fault) => describe_fault(old, fault),
        };
        status.conditions = old.conditions.clone();
        let stamp = Stamp { now, generation: descriptor.meta.generation };
        for (type_, (truth, reason, message)) in
            [OUT_OF_POLICY, RIGHTSIZE_SCHEDULED, RIGHTSIZED].into_iter().zip(said)
        {
            stamp.set(&mut status.conditions, type_, truth, reason, &message);
        }
        // A merge would keep the resources that the quota no longer has.
        let replace = json!({"op": "add", "path": "/status", "value": status});
        let notices = notices(name, descriptor, &status, is_faulty);
        (status != *old).then(|| Step { notices, ..Change::StatusOperations(vec![replace]).into() })
    }

    fn describe(
        &self,
        watched: &Watched,
        settings: &Settings,
    ) -> Option<(DescriptorStatus, [Said; 3])> {
        let (history, judgement) =
            (self.histories.get(&watched.history)?, watched.judgement.as_deref()?);
        let (record, actual) = (history.record.as_ref()?, watched.quota.amounts());
        let mut verdict = verdict(judgement, &actual);
        if let Some(at) = record
            .damaged
            .filter(|_| judgement.verdict == Verdict::Observing)
            .filter(|at| at.duration_until(judgement.to) < judgement.window)
        {
            let why = history.damage.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            let message = format!(
                "At {at:.0} the history could not be read{why}, so it counts as a gap. {}",
                verdict.2
            );
            verdict = (false, DAMAGED, message);
        }
        if let Some(class) = &watched.quota.priority_class {
            verdict.2 = format!("Priority class {class}: {}", verdict.2);
        }
        let said = [verdict, plan(judgement, &actual), past_cuts(record, &actual)];
        let time = |now| Stamp { now, generation: None }.time();
        let status = DescriptorStatus {
            observation_window_start: Some(time(judgement.from)),
            observation_window_end: Some(time(judgement.to)),
            observation_window_length: Some(GoDuration(judgement.window)),
            quota_rightsizing_enabled: Some(settings.is_enabled),
            policy_state: match judgement.verdict {
                Verdict::Observing => None,
                Verdict::OutOfPolicy(_) => Some(PolicyState::OutOfPolicy),
                _ => Some(PolicyState::InPolicy),
            },
            grace_period_length: Some(GoDuration(settings.grace_period)),
            scheduled_rightsize_date: judgement.due().map(Time),
            actual_quota: actual,
            proposed_quota: judgement.proposal.clone(),
            pre_rightsize_quota: record.before_cuts.clone(),
            max_used_quota: judgement.peak.clone(),
            p95_used_quota: judgement.p95.clone(),
            avg_used_quota: judgement.mean.clone(),
            last_rightsize_time: record.last_cut.map(time),
            conditions: Vec::new(),
        };
        Some((status, said))
    }
}

fn describe_fault(
    old: &DescriptorStatus,
    Fault { reason, message }: Fault,
) -> (DescriptorStatus, [Said; 3]) {
    // A quota that is made anew has no past.
    let past = Some(old).filter(|_| reason != "QuotaNotFound");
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

fn verdict(judgement: &Judgement, actual: &Amounts) -> Said {
    let (reason, message) = match &judgement.verdict {
        Verdict::Observing => {
            let (share, window) =
                ((judgement.observed * 100.0).floor(), GoDuration(judgement.window));
            (
                "Observing",
                format!(
                    "{share}% of the window of {window} has been observed. It takes a whole window, and 95% of it"
                ),
            )
        }
        Verdict::NoTargets => ("NoTargets", "No resource of the quota has a target".into()),
        Verdict::Standby => ("Exempt", "It stands by for disaster recovery".into()),
        Verdict::NotDueUntil(date) => {
            ("Exempt", format!("Its use is not expected until {date:.0}"))
        }
        Verdict::JobsWaited(at) => {
            ("JobsWaited", format!("Jobs were waiting for quota as lately as {at:.0}"))
        }
        Verdict::TargetsMet => ("TargetsMet", "Peak use meets every target".into()),
        Verdict::OutOfPolicy(short) => {
            let each = short.iter().filter_map(|(key, target)| {
                Some(format!(
                    "{key} peaked at {}, below {target}% of {}",
                    judgement.peak.get(key)?,
                    actual.get(key)?
                ))
            });
            return (true, "BelowTarget", each.collect::<Vec<_>>().join("; "));
        }
    };
    (false, reason, message)
}

fn plan(judgement: &Judgement, actual: &Amounts) -> Said {
    let cut = || changes(actual, &judgement.proposal);
    let (reason, message) = match judgement.plan {
        Plan::NotNeeded => ("NotNeeded", "The quota is not out of policy".into()),
        Plan::ReportedOnly => {
            ("ReportedOnly", "With constantAllocated false, it is never cut".into())
        }
        Plan::FollowsHardware => {
            ("FollowsHardware", "Its quota follows the hardware, and is never cut".into())
        }
        Plan::AtFloor => ("AtFloor", "Rounding or a floor leaves nothing to cut".into()),
        Plan::NotEnabled => {
            ("NotEnabled", format!("The quota does not carry {RIGHTSIZING}: enabled"))
        }
        Plan::Overruled(until) => {
            ("Overruled", format!("The quota was edited, so no cut is announced before {until:.0}"))
        }
        Plan::Scheduled(due) => {
            ("Scheduled", format!("At {due:.0} the quota will be cut: {}", cut()))
        }
        Plan::Postponed(_) => (
            "Postponed",
            format!("Once 95% of a window has been observed, the quota will be cut: {}", cut()),
        ),
    };
    (judgement.due().is_some(), reason, message)
}

fn past_cuts(record: &Record, actual: &Amounts) -> Said {
    let is_lower =
        record.before_cuts.iter().any(|(key, was)| actual.get(key).is_some_and(|it| it < was));
    match record.last_cut {
        Some(at) if is_lower => (
            true,
            "Rightsized",
            format!("Last cut at {at:.0}: {}", changes(&record.before_cuts, actual)),
        ),
        Some(_) => (false, "Reverted", "The quota is back at its earlier values".into()),
        None => (false, "NeverRightsized", "The quota has not been cut".into()),
    }
}

pub(super) fn changes(old: &Amounts, new: &Amounts) -> String {
    let each = old.iter().filter_map(|(key, was)| {
        Some(format!("{key} from {was} to {}", new.get(key).filter(|it| *it != was)?))
    });
    each.collect::<Vec<_>>().join(", ")
}

fn notices(
    name: &Name,
    descriptor: &Descriptor,
    new: &DescriptorStatus,
    is_faulty: bool,
) -> Vec<Notice> {
    let old = &descriptor.status;
    let news = |type_| {
        new.condition(type_)
            .filter(|it| old.condition(type_).is_none_or(|old| old.reason != it.reason))
    };
    let message = |type_| new.condition(type_).map_or("", |it| &it.message);
    let is_cut = new.last_rightsize_time > old.last_rightsize_time;
    let (was_due, due) = (&old.scheduled_rightsize_date, &new.scheduled_rightsize_date);
    let events = [
        news(OUT_OF_POLICY)
            .filter(|it| it.status == "True")
            .map(|it| (OUT_OF_POLICY, &*it.message)),
        news(OUT_OF_POLICY)
            .filter(|it| is_faulty || it.reason == DAMAGED)
            .map(|it| (&*it.reason, &*it.message)),
        (due.is_some() && due != was_due)
            .then(|| (RIGHTSIZE_SCHEDULED, message(RIGHTSIZE_SCHEDULED))),
        (was_due.is_some() && due.is_none() && !is_cut)
            .then(|| ("RightsizeCancelled", message(RIGHTSIZE_SCHEDULED))),
        is_cut.then(|| (RIGHTSIZED, message(RIGHTSIZED))),
        news(RIGHTSIZED).filter(|it| it.reason == "Reverted").map(|it| ("Reverted", &*it.message)),
    ];
    let notices = events.into_iter().flatten().map(|(reason, message)| {
        let notice =
            descriptor.meta.notice(name.key(Kind::ResourceQuotaDescriptor), reason, message);
        Notice { is_warning: !matches!(reason, "RightsizeCancelled" | "Reverted"), ..notice }
    });
    notices.collect()
}
