//! The least and the most that can be spent of each budget, worked out from the server's log.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use quotum_api::annotations::{GPU_HOUR_WEIGHTS, GPU_HOURS, OVER_BUDGET};
use quotum_api::{Kind, Object};
use quotum_ledger::Records;
use quotum_reconcile::Key;
use serde_json::{Value, json};

use super::audit::{booked, gpus_of, is, queues};
use super::replica::LONGEST_LAG;
use super::server::{Server, deadline, grace_of, is_deleting, is_live, name, text, uid};
use super::trees::cohorts_above;

/// A time or a length of time, in milliseconds.
pub type Millis = i64;

pub const DAY: Millis = 86_400_000;
/// How old the facts behind a write can be under faults: a watch's longest lag, the longest wait and the longest write.
pub const DELAY: Millis = LONGEST_LAG.as_millis() as Millis + 50_000 + 30_000;
/// How far the ledger's totals can be behind at rest.
const LEDGER_INTERVAL: Millis = 61_000;

/// A pod's time on its GPUs.
struct PodRun {
    /// Absent if a tenant has made or edited the pod, so that it may be billed to any queue or to none.
    queue: Option<String>,
    gpus: i64,
    start: Millis,
    /// When it ended or was told to stop.
    earliest_end: Millis,
    /// When the ledger stops counting it at the latest.
    latest_end: Millis,
    deleted: Option<Millis>,
}

/// A Workload's time as admitted, which admission counts until the ledger's totals cover it.
struct Admission {
    queue: String,
    gpus: i64,
    time: Range<Millis>,
}

/// One way to read a budget's annotations.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The budget in GPU-milliseconds, divided by the weight of the only flavor.
    pub size: i64,
    is_daily: bool,
    pub over_budget: String,
}

impl Terms {
    /// The period around a time. No schedule reaches the end of a month.
    pub fn period(&self, at: Millis) -> Range<Millis> {
        if self.is_daily { at / DAY * DAY..(at / DAY + 1) * DAY } else { 0..Millis::MAX }
    }
}

#[derive(Default)]
pub struct Spending {
    /// The path from each ClusterQueue and Cohort to its root.
    paths: BTreeMap<String, Vec<String>>,
    /// The annotations that each of them has had, and since when.
    annotations: BTreeMap<String, Vec<(Millis, Value)>>,
    /// The last version of each pod.
    pods: BTreeMap<Key, Value>,
    runs: BTreeMap<String, PodRun>,
    admissions: Vec<Admission>,
    /// The index of each Workload's admission that has not ended.
    admitted: BTreeMap<Key, usize>,
    gaps: Vec<Range<Millis>>,
    /// The times in which there were faults.
    pub faults: Vec<RangeInclusive<Millis>>,
}

fn overlap(a: Range<Millis>, b: &Range<Millis>) -> Millis {
    (a.end.min(b.end) - a.start.max(b.start)).max(0)
}

/// The fields by which a pod is billed.
fn billed_by(pod: &Value) -> [&Value; 3] {
    let meta = &pod["metadata"];
    let containers = &pod["spec"]["containers"];
    [&meta["ownerReferences"], &meta["annotations"]["kueue.x-k8s.io/workload"], containers]
}

impl Spending {
    /// Takes in the trees of cohorts, and the gaps that the ledger has declared.
    pub fn read(&mut self, server: &Server) {
        for queue in queues(server) {
            let names = [name(queue)].into_iter().chain(cohorts_above(queue).iter().copied());
            let path: Vec<_> = names.map(String::from).collect();
            self.paths.extend((0..path.len()).map(|at| (path[at].clone(), path[at..].into())));
        }
        let maps = server.list(Kind::ConfigMap).filter_map(|it| match it.object.as_deref()? {
            Object::ConfigMap(map) => Some((**map).clone()),
            _ => None,
        });
        let records = Records::read(&maps.collect::<Vec<_>>());
        let gaps = records.span().into_iter().flat_map(|it| records.gaps_in(&it));
        self.gaps = gaps.map(|it| it.start.0..it.end.0).collect();
    }

    pub fn note_annotations(&mut self, at: Millis, object: &Value) {
        let history = self.annotations.entry(name(object).into()).or_default();
        history.push((at, json!(object["metadata"]["annotations"])));
    }

    /// Takes in a version of a Workload, which is null once it is deleted.
    pub fn note_workload(&mut self, at: Millis, key: &Key, workload: &Value) {
        if let Some(index) = self.admitted.remove(key) {
            self.admissions[index].time.end = at;
        }
        if booked(workload) > 0 && is(workload, "Admitted") {
            let queue = text(&workload["status"]["admission"]["clusterQueue"]).into();
            self.admitted.insert(key.clone(), self.admissions.len());
            let (gpus, time) = (booked(workload), at..Millis::MAX);
            self.admissions.push(Admission { queue, gpus, time });
        }
    }

    /// Takes in a version of a pod, which is null once it is deleted.
    pub fn note_pod(&mut self, at: Millis, key: &Key, pod: Value) {
        let old = self.pods.remove(key).unwrap_or_default();
        if pod["status"]["phase"] == "Running" && gpus_of(&pod) > 0 {
            let queue = pod["metadata"]["labels"]["kueue.x-k8s.io/cluster-queue-name"].as_str();
            self.runs.entry(uid(&pod).into()).or_insert_with(|| PodRun {
                queue: queue.map(Into::into),
                gpus: 0,
                start: at,
                earliest_end: Millis::MAX,
                latest_end: Millis::MAX,
                deleted: None,
            });
        }
        if let Some(run) = self.runs.get_mut(uid(if pod.is_null() { &old } else { &pod })) {
            run.gpus = run.gpus.max(gpus_of(&pod));
            run.queue.take_if(|_| !pod.is_null() && billed_by(&pod) != billed_by(&old));
            if pod.is_null() || is_deleting(&pod) || !is_live(&pod) {
                run.earliest_end = run.earliest_end.min(at / 1000 * 1000);
            }
            let end = match deadline(&pod) {
                // Nothing says when a pod was deleted, so it counts until the watch does.
                _ if pod.is_null() => at + DELAY,
                _ if !is_live(&pod) => at,
                Some(deadline) => deadline.as_millisecond() + grace_of(&pod) * 1000,
                None => Millis::MAX,
            };
            run.latest_end = run.latest_end.min(end);
            run.deleted = pod.is_null().then_some(at);
        }
        self.pods.insert(key.clone(), pod);
    }

    /// The time up to which the leader knew everything when it decided on a write that takes effect `at`.
    pub fn known_until(&self, at: Millis) -> Millis {
        let faults = self.faults.iter().find(|it| *it.start() <= at && at <= it.end() + DELAY);
        faults.map_or(at, |it| (at - DELAY).max(*it.start()))
    }

    pub fn owners(&self) -> impl Iterator<Item = &str> {
        self.paths.keys().map(String::as_str)
    }

    /// A ClusterQueue or a Cohort and the Cohorts above it.
    pub fn path(&self, owner: &str) -> &[String] {
        self.paths.get(owner).map_or(&[], Vec::as_slice)
    }

    pub fn is_under(&self, queue: &str, owner: &str) -> bool {
        self.path(queue).iter().any(|it| it == owner)
    }

    /// The values that an annotation has had within some time.
    pub fn values(
        &self,
        owner: &str,
        key: &str,
        time: &RangeInclusive<Millis>,
    ) -> Vec<Option<&str>> {
        let history = self.annotations.get(owner).map_or(&[][..], Vec::as_slice);
        let first = history.iter().rposition(|(at, _)| at < time.start()).unwrap_or(0);
        let within = history[first..].iter().take_while(|(at, _)| at <= time.end());
        let mut values: Vec<_> = within.map(|(_, all)| all[key].as_str()).collect();
        values.sort_unstable();
        values.dedup();
        values
    }

    /// The nearest values of an annotation. A watch may show one object's old value beside another's new one.
    fn nearest<'a>(
        &'a self,
        owner: &str,
        (key, default): (&str, &'a str),
        time: &RangeInclusive<Millis>,
    ) -> Vec<&'a str> {
        self.path(owner).iter().rev().fold(vec![default], |above, own| {
            let values = self.values(own, key, time).into_iter();
            values.flat_map(|it| it.map_or(above.clone(), |it| vec![it])).collect()
        })
    }

    /// The terms that the leader may go by at some time. An absent one stands for no budget.
    pub fn terms(&self, owner: &str, at: Millis) -> Vec<Option<Terms>> {
        let (time, mut all) = (self.known_until(at)..=at, Vec::new());
        let number = |text: &str| text.parse::<f64>().expect("a number");
        for budget in self.values(owner, GPU_HOURS, &time) {
            let Some((hours, period)) = budget.and_then(|it| it.split_once('/')) else {
                all.push(None);
                continue;
            };
            for weights in self.nearest(owner, (GPU_HOUR_WEIGHTS, "h100=1"), &time) {
                let size = (number(hours) * 3.6e6 / number(&weights["h100=".len()..])) as i64;
                let modes = self.nearest(owner, (OVER_BUDGET, "warn"), &time).into_iter();
                let is_daily = period == "day";
                all.extend(modes.map(|it| Some(Terms { size, is_daily, over_budget: it.into() })));
            }
        }
        all
    }

    fn sure_runs(&self, owner: &str) -> impl Iterator<Item = &PodRun> {
        let is_own =
            move |it: &&PodRun| it.queue.as_ref().is_some_and(|it| self.is_under(it, owner));
        self.runs.values().filter(is_own)
    }

    /// The GPU time that the leader must know of.
    pub fn least(&self, owner: &str, terms: &Terms, at: Millis) -> i64 {
        let known = terms.period(at).start..self.known_until(at);
        let times = self.sure_runs(owner).map(|run| {
            // A pod that was deleted in a gap may not have been seen since the ledger's watch last caught up.
            let is_about = |gap: &&Range<Millis>| {
                run.start <= gap.end && run.deleted.is_some_and(|it| gap.start - DELAY <= it)
            };
            let end = self.gaps.iter().filter(is_about).map(|it| it.start - DELAY);
            run.gpus * overlap(run.start..end.fold(run.earliest_end, Millis::min), &known)
        });
        times.sum()
    }

    /// The GPU time that the leader can have counted.
    pub fn most(&self, owner: &str, terms: &Terms, at: Millis) -> i64 {
        let so_far = terms.period(at).start..at;
        let runs = self.runs.values();
        let runs = runs.filter(|it| it.queue.as_ref().is_none_or(|it| self.is_under(it, owner)));
        let of_pods = runs.map(|it| it.gpus * overlap(it.start - 1000..it.latest_end, &so_far));

        let (known, mut ledger_end) = (self.known_until(at), at - LEDGER_INTERVAL);
        if known < at {
            // The ledger's writes may have failed ever since the faults began.
            let began = self.faults.iter().map(|it| *it.start()).rfind(|it| *it <= known);
            ledger_end = began.unwrap_or(known) - LEDGER_INTERVAL;
        }
        let recent = so_far.start.max(ledger_end)..at;
        let admissions = self.admissions.iter().filter(|it| self.is_under(&it.queue, owner));
        let of_workloads = admissions.map(|Admission { gpus, time, .. }| {
            gpus * overlap(time.start - 1000..time.end.saturating_add(at - known), &recent)
        });
        of_pods.chain(of_workloads).sum()
    }

    /// The GPUs by which [`Self::least`] grows now.
    pub fn rate(&self, owner: &str) -> i64 {
        self.sure_runs(owner).filter(|it| it.earliest_end == Millis::MAX).map(|it| it.gpus).sum()
    }

    /// Whether some budget over a queue that says `over_budget` is spent, however far behind the leader is.
    pub fn is_surely_spent(&self, queue: &str, over_budget: &str, at: Millis) -> bool {
        self.path(queue).iter().any(|owner| {
            self.terms(owner, at).iter().all(|terms| {
                terms.as_ref().is_some_and(|it| {
                    it.over_budget == over_budget && self.least(owner, it, at) >= it.size
                })
            })
        })
    }

    /// Whether the leader can have taken some budget over a queue that says `over_budget` to be spent.
    pub fn may_be_spent(&self, queue: &str, over_budget: &str, at: Millis) -> bool {
        self.path(queue).iter().any(|owner| {
            let all = self.terms(owner, at).into_iter().flatten();
            all.filter(|it| it.over_budget == over_budget).any(|it| {
                let end_of_last = (it.period(at).start - 1).max(self.known_until(at));
                [at, end_of_last].into_iter().any(|at| self.most(owner, &it, at) >= it.size)
            })
        })
    }
}
