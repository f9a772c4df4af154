//! The reasons and messages of a descriptor's conditions.

use jiff::Timestamp;
use quotum_api::annotations::RIGHTSIZING;
use quotum_api::descriptor::Amounts;
use quotum_api::{GoDuration, Kind};

use crate::{Judgement, Plan, Quota, Verdict};

pub(super) const NOT_FOUND: &str = "QuotaNotFound";
pub(super) const WATCH_DOWN: &str = "WatchDown";

/// Whether a condition is true, its reason and its message.
pub(super) type ConditionText = (bool, &'static str, String);

pub(super) fn watch_down(kind: Kind) -> String {
    format!("The watch of {} is down, so use is unknown and nothing is cut", kind.plural())
}

/// The cohort that may borrow from the quota.
fn borrower(quota: &Quota) -> Option<&str> {
    quota.lending.as_ref().filter(|it| it.is_offered()).map(|it| &*it.root)
}

/// Words for what a cut changes, and how it treats the cohort.
pub(super) fn cut(quota: &Quota, amounts: &Amounts) -> String {
    let changes = changes(&quota.amounts(), amounts);
    match borrower(quota) {
        Some(cohort) => format!(
            "{changes}. What it lent to Cohort {cohort} counts as use, and stays in the quota"
        ),
        None => changes,
    }
}

pub(super) fn verdict(judgement: &Judgement, quota: &Quota, lost_watch: Kind) -> ConditionText {
    let actual = quota.amounts();
    let lent = borrower(quota).map(|it| format!(", counting what it lent to Cohort {it} as use"));
    let lent = lent.unwrap_or_default();
    let (reason, message) = match &judgement.verdict {
        Verdict::Unwatched => (WATCH_DOWN, watch_down(lost_watch)),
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
            let place = borrower(quota)
                .map(|it| format!(", here or in a queue of Cohort {it} that may borrow from it"));
            (
                "JobsWaited",
                format!(
                    "Jobs were waiting for quota as lately as {at:.0}{}",
                    place.unwrap_or_default()
                ),
            )
        }
        Verdict::TargetsMet => ("TargetsMet", format!("Peak use meets every target{lent}")),
        Verdict::OutOfPolicy(short) => {
            let each = short.iter().filter_map(|(key, target)| {
                Some(format!(
                    "{key} peaked at {}, below {target}% of {}",
                    judgement.peak.get(key)?,
                    actual.get(key)?
                ))
            });
            return (true, "BelowTarget", each.collect::<Vec<_>>().join("; ") + &lent);
        }
    };
    (false, reason, message)
}

pub(super) fn plan(judgement: &Judgement, quota: &Quota) -> ConditionText {
    let cut = || cut(quota, &judgement.proposal);
    let (reason, message) = match judgement.plan {
        Plan::NotNeeded => ("NotNeeded", "The quota is not out of policy".into()),
        Plan::ReportedOnly => {
            ("ReportedOnly", "With constantAllocated false, it is never cut".into())
        }
        Plan::FollowsHardware => {
            ("FollowsHardware", "Its quota follows the hardware, and is never cut".into())
        }
        Plan::HasGrant => (
            "HasGrant",
            "A QuotaGrant counts on this quota, so it is not cut until that has ended".into(),
        ),
        Plan::AtFloor if borrower(quota).is_some() => {
            ("AtFloor", "Rounding, a floor or the cohort's peak use leaves nothing to cut".into())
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
        Plan::Postponed(_) if quota.is_unwatched => {
            ("Postponed", format!("Once its use is known again, the quota will be cut: {}", cut()))
        }
        Plan::Postponed(_) => (
            "Postponed",
            format!("Once 95% of a window has been observed, the quota will be cut: {}", cut()),
        ),
    };
    (judgement.due().is_some(), reason, message)
}

pub(super) fn past_cuts(
    last_cut: Option<Timestamp>,
    before: &Amounts,
    actual: &Amounts,
) -> ConditionText {
    let Some(at) = last_cut else {
        return (false, "NeverRightsized", "The quota has not been cut".into());
    };
    if before.iter().any(|(key, was)| actual.get(key).is_some_and(|it| it < was)) {
        return (true, "Rightsized", format!("Last cut at {at:.0}: {}", changes(before, actual)));
    }
    let removed = before.iter().filter(|(key, _)| !actual.contains_key(*key));
    let removed: Vec<_> = removed.map(|(key, was)| format!("{key} from {was}")).collect();
    if removed.is_empty() {
        return (false, "Reverted", "The quota is back at its earlier values".into());
    }
    (false, "Removed", format!("The quota no longer has what was cut: {}", removed.join(", ")))
}

fn changes(old: &Amounts, new: &Amounts) -> String {
    let each = old.iter().filter_map(|(key, was)| {
        Some(format!("{key} from {was} to {}", new.get(key).filter(|it| *it != was)?))
    });
    each.collect::<Vec<_>>().join(", ")
}
