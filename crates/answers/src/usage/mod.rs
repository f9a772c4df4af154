//! Who used how many GPU-hours, and what they cost.

mod log;
mod period;
mod prices;
mod sums;
mod unknown;

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use quotum_input::Trace;
use quotum_ledger::{Millis, Periods, Records};
use quotum_simulator::SimulatedCluster;
use quotum_views::{Dimension, Usage};

use period::Period;
pub use prices::{Price, Prices};

#[derive(Default)]
pub struct UsageQuestion {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub by: Vec<Dimension>,
    pub namespace: Option<String>,
    pub prices: Prices,
}

pub struct UsageAnswer {
    pub view: Usage,
    /// Sentences on what was not recorded.
    pub unknown: Vec<String>,
    pub models_without_price: BTreeSet<String>,
    pub unused_prices: BTreeSet<String>,
    /// A message about a model that two prices fit equally well. If there is one, the costs cannot be relied on.
    pub tied_prices: Option<String>,
}

/// What an answer is read from.
struct Sources<'a> {
    ledger: &'a Records,
    /// What Workloads show of the time before the ledger began. Absent if they were not read.
    workloads: Option<&'a Records>,
    /// Whether a cluster or an earlier run wrote the ledger, and not only this run.
    is_stored: bool,
    zone: &'a TimeZone,
    now: Millis,
}

/// The GPU-hours in a cluster's ledger alone.
pub fn recorded_usage(
    ledger: &Records,
    zone: &TimeZone,
    now: Timestamp,
    question: &UsageQuestion,
) -> UsageAnswer {
    let sources = Sources { ledger, workloads: None, is_stored: true, zone, now: Millis::of(now) };
    let period = Period::new(&sources, question);
    let mut answer = sums::add_up(&sources, &period, question);
    answer.unknown = unknown::of_ledger(&sources, &period, question);
    answer
}

/// The GPU-hours of a log at the times that it recorded. It begins at `start`, and is counted to `end` or to its own.
pub fn logged_usage(
    trace: &Trace,
    periods: Periods,
    start: Timestamp,
    end: Option<Millis>,
    question: &UsageQuestion,
) -> UsageAnswer {
    let (start, zone) = (Millis::of(start), &periods.zone.clone());
    let ledger = &log::records(trace, periods, start, end);
    let now = ledger.span().map_or(start, |it| it.end);
    let sources = Sources { ledger, workloads: None, is_stored: false, zone, now };
    let period = Period::new(&sources, question);
    let mut answer = sums::add_up(&sources, &period, question);
    answer.unknown = unknown::of_ledger(&sources, &period, question);
    answer
}

/// The GPU-hours of a run so far, and of the time before it. The cluster must have been made
/// [with a ledger](SimulatedCluster::with_ledger).
pub fn usage(cluster: &SimulatedCluster, question: &UsageQuestion) -> UsageAnswer {
    let ledger = cluster.measurements().ledger().expect("the cluster keeps a ledger");
    let sources = Sources {
        ledger: &ledger.records(cluster.clock()),
        workloads: Some(ledger.before_ledger()),
        is_stored: ledger.has_stored(),
        zone: &ledger.periods().zone,
        now: Millis::of(cluster.now()),
    };
    let period = Period::new(&sources, question);
    let mut answer = sums::add_up(&sources, &period, question);
    answer.unknown = [
        unknown::of_workloads(&sources, &period, ledger.missing_records(), question),
        unknown::of_ledger(&sources, &period, question),
        unknown::of_run(cluster),
    ]
    .concat();
    answer
}
