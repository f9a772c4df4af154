//! Judges minimum run times and reserved starts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_api::annotations::{ACTIVE_DEADLINE, EVICTABLE, MAX_PRIORITY, MIN_RUN_TIME, PREEMPTION};
use serde_json::Value;

use super::audit::{holds_quota, is, number, queues};
use super::policies::SHORT;
use super::server::{Server, items, name, text, time, uid};
use super::trees::cohorts_above;
use super::wait_audit::is_waiting;
use crate::cluster::condition;

pub fn is_evictable(workload: &Value) -> bool {
    workload["metadata"]["annotations"][EVICTABLE] == "true"
}

/// The most seconds that a Workload's present or next run can last.
pub fn time_limit(workload: &Value) -> Option<i64> {
    let past = number(&workload["status"]["accumulatedPastExecutionTimeSeconds"]);
    let left = workload["spec"]["maximumExecutionTimeSeconds"].as_i64().map(|it| it - past);
    let deadline = workload["metadata"]["annotations"].get(ACTIVE_DEADLINE).map(number);
    left.into_iter().chain(deadline).min()
}

/// When the runs end whose limits are short.
pub fn short_ends(server: &Server) -> impl Iterator<Item = Timestamp> {
    let running = server.all(Kind::Workload).filter(|it| holds_quota(it) && is(it, "Admitted"));
    running.filter_map(|it| {
        let limit = time_limit(it).filter(|it| *it <= SHORT)?;
        Some(since(it, "Admitted")? + SignedDuration::from_secs(limit))
    })
}

fn since(workload: &Value, type_: &str) -> Option<Timestamp> {
    time(&condition(workload, type_)["lastTransitionTime"])
}

/// The seconds that a ClusterQueue or a Cohort sets. A mistyped policy counts as not set.
fn min_run_time(object: &Value) -> Option<i64> {
    let length: SignedDuration =
        text(&object["metadata"]["annotations"][MIN_RUN_TIME]).parse().ok()?;
    Some(length.as_secs()).filter(|it| *it >= 0)
}

/// A ClusterQueue and the Cohorts above it, nearest first.
fn upwards<'a>(queue: &'a Value, server: &'a Server) -> impl Iterator<Item = &'a Value> {
    let cohort = |cohort| server.all(Kind::Cohort).find(|it| name(it) == cohort);
    [queue].into_iter().chain(cohorts_above(queue).iter().copied().filter_map(cohort))
}

/// A Workload's priority as its queue counts it.
pub fn priority(workload: &Value, queue: &Value, server: &Server) -> i64 {
    let cap = upwards(queue, server)
        .find_map(|it| text(&it["metadata"]["annotations"][MAX_PRIORITY]).parse().ok());
    number(&workload["spec"]["priority"]).min(cap.unwrap_or(i64::MAX))
}

fn queue_held_by<'a>(workload: &Value, server: &'a Server) -> Option<&'a Value> {
    queues(server).find(|it| workload["status"]["admission"]["clusterQueue"] == name(it))
}

/// The end of the minimum run time of a Workload that holds quota.
pub fn spared_until(workload: &Value, server: &Server) -> Option<Timestamp> {
    let seconds = upwards(queue_held_by(workload, server)?, server).find_map(min_run_time)?;
    let start =
        since(workload, if is(workload, "Admitted") { "Admitted" } else { "QuotaReserved" });
    Some(start? + SignedDuration::from_secs(seconds)).filter(|_| seconds > 0)
}

/// Whether a Workload was preempted in a way against which a minimum run time holds.
pub fn is_ordinary_victim(workload: &Value) -> bool {
    let evicted = condition(workload, "Evicted");
    is(workload, "Evicted")
        && evicted["reason"] == "Preempted"
        && !text(&evicted["message"]).contains("QuotaGrant")
        && !(condition(workload, "Preempted")["reason"] == "ReservedStart"
            && is_evictable(workload))
}

/// Checks that nobody is preempted within its minimum run time. An edit takes time to be seen, so a run is compared with
/// the least that its queue has had.
#[derive(Default)]
pub struct MinRunTimeAuditor {
    /// The values that each ClusterQueue and Cohort has had.
    values: BTreeMap<String, BTreeSet<Option<i64>>>,
    /// The UID of each victim that has been judged, and when its run began.
    judged: BTreeSet<(String, Timestamp)>,
    /// How many victims had a minimum run time.
    pub victims: usize,
}

impl MinRunTimeAuditor {
    /// Forgets the earlier values, which a settled cluster no longer goes by.
    pub fn forget_edits(&mut self, server: &Server) {
        self.values.clear();
        self.note_values(server);
    }

    pub fn note_values(&mut self, server: &Server) {
        for object in queues(server).chain(server.all(Kind::Cohort)) {
            self.values.entry(name(object).into()).or_default().insert(min_run_time(object));
        }
    }

    fn least(&self, queue: &Value) -> i64 {
        let downwards = cohorts_above(queue).iter().copied().rev().chain([name(queue)]);
        let downwards = downwards.filter_map(|it| self.values.get(it));
        downwards
            .fold(0, |above, own| own.iter().map(|it| it.unwrap_or(above)).min().unwrap_or(above))
    }

    pub fn check(&mut self, server: &Server) -> Result<()> {
        let running = server.all(Kind::Workload).filter(|it| holds_quota(it) && is(it, "Admitted"));
        for victim in running.filter(|it| is_ordinary_victim(it)) {
            let Some(start) = since(victim, "Admitted") else { continue };
            if self.judged.insert((uid(victim).into(), start)) {
                let least = queue_held_by(victim, server).map_or(0, |it| self.least(it));
                let ran = server.now.as_second() - start.as_second();
                ensure!(ran >= least, "{} is preempted after {ran} s of {least}", name(victim));
                self.victims += usize::from(least > 0);
            }
        }
        Ok(())
    }
}

/// The reserved starts that the waiting Workloads show, by their names. One that is not known is the latest time.
pub fn reserved_starts(server: &Server) -> BTreeMap<String, Timestamp> {
    let starts = server.all(Kind::Workload).filter(|it| is_waiting(it)).filter_map(|workload| {
        let stored: Value =
            serde_json::from_str(text(&workload["metadata"]["annotations"][PREEMPTION])).ok()?;
        let counts = items(&workload["status"]["schedulingStats"]["evictions"]).iter();
        let is_current = stored["evictions"] == counts.map(|it| number(&it["count"])).sum::<i64>();
        let at = time(&stored["startsBy"]).unwrap_or(Timestamp::MAX);
        (is_current && stored["waitsFor"] == "ReservedStart").then(|| (name(workload).into(), at))
    });
    starts.collect()
}

/// Checks that each of these starts is still reserved, and for no later time. One that is late already may move to the present.
pub fn check_starts_are_kept(before: &BTreeMap<String, Timestamp>, server: &Server) -> Result<()> {
    let after = reserved_starts(server);
    for (name, old) in before {
        let new = after.get(name);
        ensure!(
            new.is_some_and(|it| *it <= server.now.max(*old)),
            "the start of {name} was {old}, and is {new:?}"
        );
    }
    Ok(())
}
