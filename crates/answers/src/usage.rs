//! Who used how many GPU-hours, and what they cost.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::tensor_fusion::Models;
use quotum_ledger::hours::UsedTime;
use quotum_simulator::{Clock, Ledger, MissingRecord, SimulatedCluster};
use quotum_views::text::counted;
use quotum_views::{Dimension, GpuHours, Usage, UsageRow};

#[derive(Default)]
pub struct UsageQuestion {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub by: Vec<Dimension>,
    pub namespace: Option<String>,
    /// The prices of a GPU-hour, by model or flavor. One without a name is for all the rest.
    pub prices: Vec<(Option<String>, f64)>,
}

pub struct UsageAnswer {
    pub view: Usage,
    /// Sentences on what the objects of a cluster do not record.
    pub unknown: Vec<String>,
    pub models_without_price: BTreeSet<String>,
    pub unused_prices: BTreeSet<String>,
}

#[derive(Default)]
struct Sum {
    hours: UsedTime,
    cost: f64,
    lacks_price: bool,
}

impl UsageQuestion {
    /// The price of a model or a flavor. The one with the longest name wins, and then the last.
    fn price(&self, names: [&str; 2]) -> Option<&(Option<String>, f64)> {
        // A model that is not known could be any of those that have a price of their own.
        if names[0].is_empty() && self.prices.iter().any(|(name, _)| name.is_some()) {
            return None;
        }
        let fits = |short: &String| names.iter().any(|it| Models::stands_for(short, it));
        let fitting = self.prices.iter().filter(|(name, _)| name.as_ref().is_none_or(fits));
        fitting.max_by_key(|(name, _)| name.as_ref().map(String::len))
    }
}

impl Sum {
    fn add(&mut self, hours: &UsedTime, price: Option<f64>) {
        self.hours.add(hours);
        self.cost += hours.total().hours() * price.unwrap_or(0.0);
        self.lacks_price |= price.is_none();
    }

    fn view(&self) -> GpuHours {
        let UsedTime { jobs, owned, borrowed, lost } = &self.hours;
        // A bill has no use for the last digits of a third.
        let tidy = |it: f64| (it * 1e6).round() / 1e6;
        GpuHours {
            jobs: jobs.len() as u64,
            gpu_hours: tidy(self.hours.total().hours()),
            owned_gpu_hours: tidy(owned.hours()),
            borrowed_gpu_hours: tidy(borrowed.hours()),
            lost_gpu_hours: tidy(lost.hours()),
            cost: (!self.lacks_price && !jobs.is_empty()).then(|| tidy(self.cost)),
        }
    }
}

/// The GPU-hours of a run so far. The cluster must have been made
/// [with a ledger](SimulatedCluster::with_ledger).
pub fn usage(cluster: &SimulatedCluster, question: &UsageQuestion) -> UsageAnswer {
    let ledger = cluster.measurements().ledger().expect("the cluster keeps a ledger");
    let mut unknown = if cluster.is_snapshot() { unknown(ledger, question) } else { Vec::new() };
    if !cluster.is_snapshot() && cluster.objects_of(Kind::GpuResourceQuota).next().is_some() {
        unknown.push(
            "Pods in no queue, such as those under only a GPUResourceQuota, are not counted."
                .into(),
        );
    }
    let trace = cluster.trace();
    if trace.rows.iter().any(|it| trace.recorded_wait_ms(it).is_some_and(|it| it > 0)) {
        unknown.push("The hours lie where the simulation put them. For the times that the log recorded, give it without manifests.".into());
    }
    if let count @ 1.. = cluster.unfinished_rows() as u64
        && cluster.next_event().is_none()
    {
        unknown.push(format!("The simulation leaves {} of the log unfinished, and counts only the hours that it gave them.", counted(count, "row")));
    }
    unknown.extend(crate::caveats(cluster));
    UsageAnswer { unknown, ..answer(ledger, question, cluster.clock()) }
}

fn unknown(ledger: &Ledger, question: &UsageQuestion) -> Vec<String> {
    let mut counts = BTreeMap::<_, u64>::new();
    for (missing, namespace) in ledger.missing_records() {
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
    general.map(String::from).into_iter().chain(particular).collect()
}

fn answer(ledger: &Ledger, question: &UsageQuestion, clock: Clock) -> UsageAnswer {
    let to = question.to.map_or(clock.now, |it| clock.offset_of(it).min(clock.now));
    let from = question.from.map_or(ledger.earliest(), |it| clock.offset_of(it)).min(to);
    let (mut rows, mut total, mut unpriced) =
        (BTreeMap::<_, Sum>::new(), Sum::default(), BTreeSet::new());
    let mut unused_prices: BTreeSet<_> =
        question.prices.iter().filter_map(|it| it.0.clone()).collect();
    for (account, hours) in ledger.log().used_in(from..to) {
        if question.namespace.as_ref().is_some_and(|it| *it != account.namespace) {
            continue;
        }
        let model = ledger.model_of(&account.flavor).unwrap_or(&account.flavor);
        let [queue, namespace, known_model] =
            [&account.queue, &account.namespace, model].map(|it| (!it.is_empty()).then_some(it));
        let names = [ledger.cohort_of(&account.queue), queue, namespace, known_model];
        let names = Dimension::ALL
            .map(|it| if question.by.contains(&it) { names[it as usize] } else { None });
        let (name, price) = question.price([model, &account.flavor]).cloned().unzip();
        if let Some(name) = name.flatten() {
            unused_prices.remove(&name);
        }
        if price.is_none() && !question.prices.is_empty() {
            unpriced.extend(known_model.cloned());
        }
        rows.entry(names).or_default().add(&hours, price);
        total.add(&hours, price);
    }
    let rows = rows.into_iter().map(|(names, sum)| {
        let [cohort, queue, namespace, model] = names.map(Option::<&String>::cloned);
        UsageRow { cohort, queue, namespace, model, hours: sum.view() }
    });
    let [from, to] = [from, to].map(|now| clock.at(now).text());
    let by = Dimension::ALL.into_iter().filter(|it| question.by.contains(it)).collect();
    UsageAnswer {
        view: Usage { from, to, by, total: total.view(), rows: rows.collect() },
        unknown: Vec::new(),
        models_without_price: unpriced,
        unused_prices,
    }
}
