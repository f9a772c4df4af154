//! `quotum usage`.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::{SignedDuration, Timestamp};
use quotum_answers::{UsageAnswer, UsageQuestion};
use quotum_input::limits::MAX_TIME;
use quotum_simulator::{Millis, SimulatedCluster};
use quotum_views::{Dimension, Qualified};

use crate::BadInput;
use crate::output::{self, print, print_view, tell};
use crate::source::Source;
use crate::times::time;

/// The highest price of a GPU-hour, which keeps every cost finite.
const MAX_PRICE: f64 = 1e9;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum usage --from 2026-03-01 --to 2026-04-01 --by namespace -o csv
  quotum usage queues/ --trace jobs.csv --price h100=2.5 --price 1.1")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The start of the period, as a date or a time in UTC [default: the beginning]
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Timestamp>,
    /// The end of the period [default: now, or the end of the run]
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Timestamp>,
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
    if from.zip(to).is_some_and(|(from, to)| from >= to) {
        return Err(BadInput("--from must come before --to".into()).into());
    }
    let (scenario, unlisted) = source.read_present()?;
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
