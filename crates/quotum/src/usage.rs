//! `quotum usage`.

use std::sync::Arc;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::SignedDuration;
use quotum_answers::{Coverage, Unlisted, UsageAnswer, UsageQuestion};
use quotum_input::Scenario;
use quotum_input::limits::MAX_TIME;
use quotum_simulator::{Millis, SimulatedCluster};
use quotum_views::{Dimension, Qualified};

use crate::output::{self, print, print_view, tell};
use crate::source::{Source, add_drafted_queues};
use crate::times::{Bound, bound};
use crate::{BadInput, input};

/// The highest price of a GPU-hour, which keeps every cost finite.
const MAX_PRICE: f64 = 1e9;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum usage --from 2026-03-01 --to 2026-04-01 --by namespace -o csv
  quotum usage queues/ --trace jobs.csv --price h100=2.5 --price 1.1
  quotum usage --trace sacct.txt --time-zone Europe/Berlin --from 2026-03-01")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The start of the period, as a date or a time [default: the beginning]
    #[arg(long, value_name = "TIME", value_parser = bound)]
    from: Option<Bound>,
    /// The end of the period [default: now, or the end of the run]
    #[arg(long, value_name = "TIME", value_parser = bound)]
    to: Option<Bound>,
    /// What the rows are divided by
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "cohort,queue,namespace,model", value_parser = dimension())]
    by: Vec<Dimension>,
    /// The price of a GPU-hour of one model or flavor, or of all others; may be repeated
    #[arg(long, value_name = "[MODEL=]PRICE", value_parser = price)]
    price: Vec<(Option<String>, f64)>,
    /// Only the jobs of this namespace [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    Csv,
}

pub fn run(args: Args) -> Result<()> {
    let Args { source, from, to, by, price: prices, namespace, output } = args;
    let [from, to] = [from, to].map(|it| it.map(|it| it.in_zone(source.logs.time_zone.as_ref())));
    if from.zip(to).is_some_and(|(from, to)| from >= to) {
        return Err(BadInput("--from must come before --to".into()).into());
    }
    let (scenario, unlisted) =
        if source.is_only_logs() { as_recorded(&source)? } else { source.read_present()? };
    let is_present = scenario.snapshot_time.is_some() && source.logs.trace.is_empty();
    let mut cluster = SimulatedCluster::new(scenario, source.start).with_ledger();
    let end = to.map(|it| it.duration_since(cluster.now()).clamp(SignedDuration::ZERO, MAX_TIME));
    if is_present && source.until.is_none() && cluster.last_manifest() == Millis::ZERO {
        // A preemption that is yet to be made has lost no hours.
        cluster.apply_inputs()?;
    } else {
        cluster.run(source.until.or(is_present.then_some(SignedDuration::ZERO)).or(end))?;
    }
    let UsageAnswer { view, unknown, models_without_price, unused_prices } =
        quotum_answers::usage(&cluster, &UsageQuestion { from, to, by, namespace, prices });
    for model in models_without_price {
        tell(&format!("warning: {model:?} has no price, so no sum that includes it has a cost"));
    }
    for name in unused_prices {
        tell(&format!("warning: no GPU that was held has the price of {name:?}"));
    }
    let view = Qualified { view, unknown: [unknown, unlisted.sentences()].concat() };
    match output {
        Format::Table => print_view(&view, output::Format::Table),
        Format::Json => print_view(&view, output::Format::Json),
        Format::Yaml => print_view(&view, output::Format::Yaml),
        Format::Csv => {
            view.unknown.iter().for_each(|it| tell(&format!("warning: {it}")));
            print(&view.view.to_csv()?)
        }
    }
}

/// The logs with queues in which every job runs when it really did, so that no hour is lost or moved.
fn as_recorded(source: &Source) -> Result<(Scenario, Unlisted)> {
    let mut scenario = input::report(source.logs.inputs().load())?;
    Arc::make_mut(&mut scenario.trace).submit_at_recorded_starts();
    add_drafted_queues(&mut scenario, Coverage::Peak)?;
    tell(
        "No manifests were given, so each team has a drafted queue in which no job waits, and all its hours count as owned.",
    );
    let unlisted = Unlisted::of(&scenario);
    Ok((scenario, unlisted))
}

fn dimension() -> impl TypedValueParser<Value = Dimension> {
    PossibleValuesParser::new(Dimension::ALL.map(Dimension::name))
        .try_map(|name| Dimension::ALL.into_iter().find(|it| it.name() == name).ok_or("unknown"))
}

fn price(text: &str) -> Result<(Option<String>, f64), &'static str> {
    let (model, price) = text
        .rsplit_once('=')
        .map_or((None, text), |(model, price)| (Some(model.trim().into()), price));
    let price = price.trim().parse().ok().filter(|it| (0.0..=MAX_PRICE).contains(it));
    Ok((model, price.ok_or("expected a price such as 2.5 or h100=2.5")?))
}
