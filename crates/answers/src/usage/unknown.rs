//! The sentences that say what a figure of GPU-hours rests on, and what it lacks.

use std::collections::BTreeMap;
use std::ops::Range;

use quotum_api::calendar::CalendarPeriod;
use quotum_ledger::{GpuTime, Millis, Page};
use quotum_simulator::{MissingRecord, SimulatedCluster};
use quotum_views::text::{counted, duration, hours, some_of};
use quotum_views::{Dimension, GapCause};

use super::period::{Period, text};
use super::{Sources, UsageQuestion};

fn span(time: &Range<Millis>) -> String {
    format!("from {} to {}", text(time.start), text(time.end))
}

/// What Workloads do not record, if the period has a part that was read from them.
pub(super) fn of_workloads(
    sources: &Sources,
    period: &Period,
    missing: &[(MissingRecord, String)],
    question: &UsageQuestion,
) -> Vec<String> {
    let estimated = sources.ledger.head.as_ref().and_then(|it| it.estimated_until);
    let end = estimated.unwrap_or(period.recorded.start);
    let first = if !sources.is_stored && estimated.is_some_and(|it| period.time.start <= it) {
        "No ledger was found, so the hours come from the Workloads that still exist. `--controller-namespace` says where a cluster's is.".to_owned()
    } else if sources.is_stored && period.time.start < end {
        format!(
            "The ledger begins at {}. The hours before that come from the Workloads that still existed, so the next sentences apply to them.",
            text(end)
        )
    } else {
        return Vec::new();
    };
    let mut counts = BTreeMap::<_, u64>::new();
    for (missing, namespace) in missing {
        if question.namespace.as_ref().is_none_or(|it| it == namespace) {
            *counts.entry(*missing).or_default() += 1;
        }
    }
    let particular = counts.into_iter().map(|(missing, count)| {
        let jobs = counted(count, "job");
        match missing {
            MissingRecord::HoursOfEvictedRuns => format!("The evicted runs of {jobs} are not counted, because their hours are not recorded."),
            MissingRecord::DatesOfEvictedRuns => format!("The evicted runs of {jobs} are counted as lost. Their dates are not recorded, so they are placed as late as they can have been."),
            MissingRecord::FlavorOfEvictedRuns => format!("The evicted runs of {jobs} have no model, because their flavor is not recorded."),
            MissingRecord::QuotaOfQueue => format!("The hours of {jobs} all count as owned, because their ClusterQueue and its quota are gone."),
        }
    });
    let general = [
        "Jobs whose Workloads were deleted, and pods in no queue, are not counted.",
        "Past quotas are not recorded, so today's quotas divide the hours into owned and borrowed.",
        "Up to the snapshot, a job counts in full while it held quota, even if some of its pods had no node yet or had finished.",
    ];
    [first].into_iter().chain(general.map(String::from)).chain(particular).collect()
}

/// The gaps in the ledger, and how its periods differ from the question's.
pub(super) fn of_ledger(
    sources: &Sources,
    period: &Period,
    question: &UsageQuestion,
) -> Vec<String> {
    let (ledger, mut all) = (sources.ledger, Vec::new());
    if period.is_moved {
        all.push(format!(
            "The ledger does not divide its days or hours, so the figures are {}.",
            span(&period.time)
        ));
    }
    let is_longer = |it: &&Page| it.time.end - it.time.start > Millis::from_seconds(3600);
    if question.by.contains(&Dimension::Hour)
        && ledger.whole_pages_in(&period.time).any(|it| is_longer(&it))
    {
        all.push("The ledger was kept by day, so a row has all of its day from that hour on. Set quotum.ledger.resolution to hour.".into());
    }
    let crosses_midnight = |page: &Page| {
        Millis::of(CalendarPeriod::Day.around(page.time.start.timestamp(), sources.zone).end)
            < page.time.end
    };
    if let Some(last) = ledger.whole_pages_in(&period.time).filter(|it| crosses_midnight(it)).last()
    {
        all.push(format!("Until {}, the ledger's days turned in another time zone. Each counts for the date that has most of it.", text(last.time.end)));
    }
    for dimension in &question.by {
        let Dimension::Label(key) = dimension else { continue };
        let mut rows = ledger.rows_in(&period.time).peekable();
        if rows.peek().is_some() && rows.all(|it| !it.account.labels.contains_key(&**key)) {
            all.push(format!("No hour was recorded with the label {key}. The ledger records only the labels in quotum.ledger.labels."));
        }
    }
    if sources.workloads.is_none() && period.gaps_of(GapCause::BeforeLedger).next().is_some() {
        all.push(format!(
            "The ledger begins at {}, and no hour before that is counted.",
            text(period.recorded.start)
        ));
    }
    all.extend(unobserved(sources, period));
    if let Some(times) = some_of(period.gaps_of(GapCause::Unreadable).map(span)) {
        all.push(format!("The ledger's pages are missing or cannot be read {times}, so hours of that time are not counted."));
    }
    let unread = ledger.unread.iter().map(|(name, why)| format!("ConfigMap {name} {why}"));
    all.extend(some_of(unread).map(|it| format!("{it}.")));
    for time in period.gaps_of(GapCause::NotYetRecorded) {
        all.push(format!(
            "The ledger has counted nothing {}. Check that quotum runs, with its part `ledger`.",
            span(time)
        ));
    }
    all.extend(at_risk(sources, period, question));
    all
}

fn unobserved(Sources { ledger, .. }: &Sources, period: &Period) -> Option<String> {
    let gaps = period.gaps_of(GapCause::Unobserved);
    let length =
        duration(gaps.clone().map(|it| it.end - it.start).sum::<Millis>().seconds().max(1.0));
    let when = match gaps.clone().count() {
        0 => return None,
        1 => gaps.map(span).collect(),
        count => format!("in {count} gaps"),
    };
    let hardware = ledger.whole_pages_in(&period.time).flat_map(|it| it.hardware.values());
    let most = hardware.map(|it| it.unobserved).sum::<GpuTime>().hours();
    let bound = match most > 0.0 {
        true => format!(", which is at most {} GPU-hours", hours((most * 10.0).ceil() / 10.0)),
        false => String::new(),
    };
    Some(format!(
        "The pods were not observed for {length}, {when}. Those that were deleted in that time lack the hours that they ran in it{bound}. The others are billed in full, under the names and quotas that were found afterwards."
    ))
}

fn at_risk(sources: &Sources, period: &Period, question: &UsageQuestion) -> Option<String> {
    let stretches =
        sources.ledger.head.as_ref()?.checkpoint.at_risk().filter(|(start, account, _)| {
            period.time.contains(start)
                && question.namespace.as_ref().is_none_or(|it| **it == *account.namespace)
        });
    let time = stretches.map(|(.., time)| time).sum::<GpuTime>().hours();
    (time >= 0.05).then(|| {
        format!("Jobs that still run have used {} of these GPU-hours, which become lost hours if those jobs are evicted.", hours(time))
    })
}

/// What a simulation leaves out.
pub(super) fn of_run(cluster: &SimulatedCluster) -> Vec<String> {
    let (trace, mut all) = (cluster.trace(), Vec::new());
    if let count @ 1.. = cluster.unqueued_gpu_jobs_without_pods() as u64 {
        all.push(format!("The hours of {} in no queue are not counted, since the simulation makes no pods for them.", counted(count, "job")));
    }
    if trace.rows.iter().any(|it| trace.recorded_wait_ms(it).is_some_and(|it| it > 0)) {
        all.push("The hours lie where the simulation put them. For the times that the log recorded, give it without manifests.".into());
    }
    if let count @ 1.. = cluster.unfinished_rows() as u64
        && cluster.next_event().is_none()
    {
        all.push(format!("The simulation leaves {} of the log unfinished, and counts only the hours that it gave them.", counted(count, "row")));
    }
    all.extend(crate::caveats(cluster));
    all
}
