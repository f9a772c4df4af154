//! Integrates the GPUs of every pod from the server's own log, and compares that with the ledger, pod by pod.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;
use quotum_api::annotations::CREATED_BY;
use quotum_api::config::Resolution;
use quotum_api::{Kind, Object};
use quotum_ledger::{Millis, Records, UsedTime};
use serde_json::{Value, json};

use super::audit::tflops_of;
use super::replica::{Replica, Role};
use super::server::{Server, deadline, grace_of, is_live, uid};
use super::users::TFLOPS_PER_GPU;
use super::{CALM, Storm};
use crate::seeds::seeds;

/// A part of a GPU is rounded to the millisecond in each page and at each restart.
const ROUNDING: i64 = 3;

/// Adds what a kubelet reports, and names the pod as its own creator, so that the ledger has a row for it.
pub fn describe(pod: &mut Value, now: &str) {
    pod["metadata"]["annotations"][CREATED_BY] = uid(pod).into();
    let annotations = &mut pod["metadata"]["annotations"];
    if annotations["tensor-fusion.ai/tflops-request"].is_string() {
        // These pods get no Node here, which would say what they are a part of.
        annotations["tensor-fusion.ai/gpu-model"] = "Test-GPU".into();
    }
    let has_started = pod["status"]["startTime"].is_string();
    if pod["status"]["phase"] == "Running" && !has_started {
        pod["status"]["startTime"] = now.into();
    } else if has_started && !is_live(pod) && pod["status"]["containerStatuses"].is_null() {
        let state = json!({"terminated": {"exitCode": 0, "finishedAt": now}});
        let container = json!({"name": "main", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        pod["status"]["containerStatuses"] = json!([container]);
    }
}

/// One pod's life, in milliseconds. A start and an end have whole seconds, as in its status.
#[derive(Debug)]
struct Life {
    tflops: i64,
    start: i64,
    end: Option<i64>,
    overdue: Option<i64>,
    deleted: Option<i64>,
    names_a_workload: bool,
    /// When an edit replaced what the pod had shown: its GPUs, which a real API server would refuse, or an earlier deadline.
    edits: Vec<i64>,
}

impl Life {
    /// The pod's GPU-milliseconds in some milliseconds.
    fn time(&self, millis: i64) -> i64 {
        self.tflops * millis / TFLOPS_PER_GPU
    }
}

fn lives(server: &Server) -> BTreeMap<String, Life> {
    let (mut all, mut uids) = (BTreeMap::<String, Life>::new(), BTreeMap::new());
    for change in server.log.iter().filter(|it| it.key.kind == Kind::Pod) {
        let (at, second) = (change.at.as_millisecond(), change.at.as_second() * 1000);
        let Some(Object::Pod(pod)) = change.object.as_deref() else {
            let life = uids.remove(&change.key).and_then(|it| all.get_mut(&it));
            life.into_iter().for_each(|it| it.deleted = Some(at));
            continue;
        };
        let pod = json!(pod);
        uids.insert(change.key.clone(), uid(&pod).to_owned());
        if pod["status"]["phase"] == "Running"
            && !all.contains_key(uid(&pod))
            && tflops_of(&pod) > 0
        {
            let names_a_workload =
                pod["metadata"]["annotations"]["kueue.x-k8s.io/workload"].is_string();
            let (tflops, (end, overdue, deleted)) = (tflops_of(&pod), Default::default());
            all.insert(
                uid(&pod).into(),
                Life {
                    tflops,
                    start: second,
                    end,
                    overdue,
                    deleted,
                    names_a_workload,
                    edits: Vec::new(),
                },
            );
        }
        if let Some(life) = all.get_mut(uid(&pod)) {
            let overdue = deadline(&pod).map(|it| it.as_millisecond() + grace_of(&pod) * 1000);
            let is_postponed = life.overdue.is_some() && overdue > life.overdue;
            life.edits.extend((is_postponed || life.tflops != tflops_of(&pod)).then_some(at));
            life.end = life.end.or((!is_live(&pod)).then_some(second));
            life.overdue = life.overdue.into_iter().chain(overdue).min();
        }
    }
    all
}

#[derive(Debug, Default)]
struct Tally {
    /// The pods whose time is in the ledger to the millisecond, and the others.
    exact: usize,
    in_gaps: usize,
    gaps: usize,
    lost: usize,
    unqueued: usize,
}

fn check(storm: &Storm, tally: &mut Tally) -> Result<()> {
    let objects = storm.server.all(Kind::ConfigMap).map(|it| serde_json::from_value(it.clone()));
    let records = Records::read(&objects.collect::<Result<Vec<_>, _>>()?);
    let span = records.span().context("there is no ledger")?;
    ensure!(records.unread.is_empty() && records.missing_in(&span).is_empty(), "pages are missing");
    ensure!(storm.server.now.as_millisecond() - span.end.0 <= 61_000, "the ledger is behind");
    let mut recorded = BTreeMap::<_, [i64; 3]>::new();
    let mut accounts = BTreeMap::<_, UsedTime>::new();
    records
        .rows_in(&span)
        .for_each(|it| *accounts.entry(it.account.clone()).or_default() += it.used);
    for (account, used) in accounts {
        let parts = [used.owned(), used.borrowed, used.lost].map(i64::from);
        ensure!(parts.iter().all(|it| *it >= -ROUNDING), "{account:?} has {parts:?}");
        let [held, lost, unqueued] = recorded.entry(account.user.to_string()).or_default();
        (*held, *lost) = (*held + i64::from(used.held), *lost + i64::from(used.lost));
        *unqueued += if account.is_queued() { 0 } else { i64::from(used.held) };
    }
    let gaps = records.gaps_in(&span);
    tally.gaps += gaps.len();
    for (uid, life) in lives(&storm.server) {
        let end =
            [life.end, life.overdue, life.deleted].into_iter().flatten().fold(span.end.0, i64::min);
        let start = life.start.max(span.start.0);
        let truth = life.time((end - start).max(0));
        let [held, lost, unqueued] = recorded.remove(&uid).unwrap_or_default();
        let rounding = if life.tflops % TFLOPS_PER_GPU == 0 { 0 } else { ROUNDING };
        if (held - truth).abs() <= rounding {
            tally.exact += 1;
        } else {
            // Only a pod that went, or was edited, within a gap may be off, and only by its time in gaps.
            let has = |gap: &Range<Millis>, at: i64| (gap.start.0..=gap.end.0).contains(&at);
            let unseen = life.deleted.iter().chain(&life.edits);
            let around = gaps.iter().filter(|gap| unseen.clone().any(|at| has(gap, *at)));
            let overlap = |gap: &Range<Millis>, time: Range<i64>| {
                life.time((time.end.min(gap.end.0) - time.start.max(gap.start.0)).max(0))
            };
            let short: i64 = around.clone().map(|gap| overlap(gap, start..end)).sum();
            let over: i64 = around.map(|gap| overlap(gap, end..i64::MAX)).sum();
            ensure!(
                (-short - rounding..=over + rounding).contains(&(held - truth)),
                "{uid} has {held} of {truth}: {life:?}, with gaps {gaps:?}"
            );
            tally.in_gaps += 1;
        }
        let was_admitted = life.names_a_workload && !storm.users.features.tenants;
        ensure!(unqueued == 0 || !was_admitted, "{uid} is in no queue: {life:?}");
        tally.lost += usize::from(lost > 0);
        tally.unqueued += usize::from(unqueued > 0);
    }
    ensure!(recorded.is_empty(), "pods that never ran have time: {recorded:?}");
    Ok(())
}

fn play(seed: u64, is_verbose: bool, tally: &mut Tally) -> Result<()> {
    let mut storm = Storm::new(seed, is_verbose);
    storm.server.describes_pods = true;
    // A page is closed while the faults last.
    storm.users.configuration.quotum.ledger.resolution = Resolution::Hour;
    storm.set_time(storm.server.now + SignedDuration::from_mins(58));
    storm.replicas.push(Replica::new(Role::Ledger, &storm.users.configuration, &storm.server));
    storm.fill_queues()?;
    for _ in 0..2 {
        storm.rage()?;
        storm.restart(storm.replicas.len() - 1, 0.3)?;
    }
    storm.settle_for(CALM)?;
    check(&storm, tally)
}

#[test]
fn the_ledger_equals_the_integral_of_each_pod_but_for_its_gaps() {
    let (seeds, mut tally) = (seeds("STORM_SEEDS", 0..60), Tally::default());
    let failures = seeds.iter().filter_map(|&seed| {
        Some(format!("{seed}: {:#}", play(seed, seeds.len() == 1, &mut tally).err()?))
    });
    let failures: Vec<_> = failures.take(30).collect();
    println!("{tally:?}");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(tally.exact >= 3 * tally.in_gaps, "{tally:?}");
    assert!(tally.gaps >= seeds.len() && tally.lost >= seeds.len() / 4, "{tally:?}");
}
