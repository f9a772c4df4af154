//! `quotum usage`.

use std::ops::Range;

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use quotum_answers::{Price, Prices, Unlisted, UsageAnswer, UsageQuestion};
use quotum_api::config::{Configuration, Resolution};
use quotum_input::limits::MAX_TIME;
use quotum_input::{Inputs, Scenario};
use quotum_ledger::{Periods, Records};
use quotum_simulator::{DEFAULT_START, Millis, SimulatedCluster};
use quotum_views::{Dimension, Qualified};

use crate::output::{self, print, print_view, tell};
use crate::source::Source;
use crate::times::{Bound, bound};
use crate::{BadInput, input, ledger};

/// The highest price of a GPU-hour, which keeps every cost finite.
const MAX_PRICE: f64 = 1e9;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum usage --from 2026-03-01 --to 2026-04-01 --by namespace -o csv
  quotum usage --from 2026-03-01 --to 2026-04-01 --by label:cost-centre --price 2.5 --lost-price 0
  quotum usage queues/ --trace jobs.csv --price h100=2.5 --price 1.1
  quotum usage --trace sacct.txt --time-zone Europe/Berlin --from 2026-03-01")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The start of the period, as a date or a time such as 2026-03-01T08:00, in the ledger's or the log's zone [default: the beginning]
    #[arg(long, value_name = "TIME", value_parser = bound)]
    from: Option<Bound>,
    /// The end of the period [default: now, or the end of the run]
    #[arg(long, value_name = "TIME", value_parser = bound)]
    to: Option<Bound>,
    /// What the rows are divided by: cohort, queue, namespace, model, user, label:KEY, hour, day or month
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "cohort,queue,namespace,model"
    )]
    by: Vec<Dimension>,
    /// The price of a GPU-hour of one model or flavor, or of all others; may be repeated
    #[arg(long, value_name = "[MODEL=]PRICE", value_parser = price)]
    price: Vec<Price>,
    /// The price of a borrowed GPU-hour [default: --price]
    #[arg(long, value_name = "[MODEL=]PRICE", value_parser = price)]
    borrowed_price: Vec<Price>,
    /// The price of a GPU-hour that was lost to an eviction [default: --price]
    #[arg(long, value_name = "[MODEL=]PRICE", value_parser = price)]
    lost_price: Vec<Price>,
    /// The price of a GPU-hour of a pod in no queue [default: --price]
    #[arg(long, value_name = "[MODEL=]PRICE", value_parser = price)]
    unqueued_price: Vec<Price>,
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

impl Args {
    /// The question, with its dates and local times in `zone`.
    fn question(&self, zone: &TimeZone) -> Result<UsageQuestion> {
        let [from, to] = [("--from", self.from), ("--to", self.to)].map(|(option, bound)| {
            let time = bound.map(|it| it.in_zone(zone)).transpose();
            time.map_err(|why| BadInput(format!("{option} {why}")))
        });
        let (from, to) = (from?, to?);
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            return Err(BadInput("--from must come before --to".into()).into());
        }
        let (by, namespace) = (self.by.clone(), self.namespace.clone());
        Ok(UsageQuestion { from, to, by, namespace, prices: self.prices()? })
    }

    fn prices(&self) -> Result<Prices, BadInput> {
        let prices = Prices {
            general: self.price.clone(),
            borrowed: self.borrowed_price.clone(),
            lost: self.lost_price.clone(),
            unqueued: self.unqueued_price.clone(),
        };
        prices.conflict().map_or(Ok(prices), |it| Err(BadInput(it)))
    }

    /// The period, roughly, since the zone of its dates is not yet known.
    fn period(&self) -> Range<Millis> {
        let [from, to] =
            [self.from, self.to].map(|it| it?.in_zone(&TimeZone::UTC).ok().map(Millis::of));
        from.unwrap_or(Millis::ZERO)..to.unwrap_or(Millis::MAX)
    }

    /// Reads the cluster's ledger. Workloads are read too only for the time before it began, since finance may have no
    /// right to list them.
    fn ask_cluster(&self) -> Result<UsageAnswer> {
        let (connection, source) = (&self.source.connection, &self.source);
        let home = &connection.controller_namespace;
        // Without the right to list ConfigMaps, the snapshot below says that they are missing.
        let listed = ledger::list(&connection.open()?, home, self.period());
        if let Err(error) = &listed {
            tell(&format!("warning: the ledger cannot be read: {error:#}"));
        }
        let stored = listed.unwrap_or_default();
        let zone = stored.zone().unwrap_or(TimeZone::UTC);
        let question = self.question(&zone)?;
        let covers =
            stored.span().zip(question.from).is_some_and(|(it, from)| it.start <= Millis::of(from));
        let recorded =
            || quotum_answers::recorded_usage(&stored, &zone, quotum_clock::now(), &question);
        if covers && !source.looks_ahead() {
            return Ok(recorded());
        }
        match source.read_present() {
            Ok((scenario, unlisted)) => self.simulate(scenario, &unlisted, stored),
            Err(_) if stored.exists() && !source.looks_ahead() => Ok(recorded()),
            Err(error) => Err(error),
        }
    }

    /// The question, and the periods in which to count so that its answer is exact.
    fn periods(
        &self,
        configuration: &Configuration,
        stored_zone: Option<TimeZone>,
    ) -> Result<(Periods, UsageQuestion)> {
        let mut periods = Periods::new(configuration);
        periods.zone = self.source.logs.time_zone.clone().or(stored_zone).unwrap_or(periods.zone);
        let question = self.question(&periods.zone)?;
        periods.bounds = [question.from, question.to].map(|it| it.map(Millis::of));
        if self.by.contains(&Dimension::Hour) {
            periods.resolution = Resolution::Hour;
        }
        Ok((periods, question))
    }

    /// Bills logs that come without manifests, at the times that they recorded.
    fn ask_logs(&self) -> Result<UsageAnswer> {
        let source = &self.source;
        let scenario = input::report(Inputs { is_for_bill: true, ..source.logs.inputs() }.load())?;
        tell(
            "No manifests were given, so each job is billed at the times that its log recorded, and all hours count as owned.",
        );
        let (periods, question) = self.periods(&Configuration::default(), None)?;
        let start = source.start.or(scenario.trace.first_date).unwrap_or(DEFAULT_START);
        let length = source.until.or(time_left(&question, start));
        let end = length.map(|it| Millis::of(start) + it.into());
        let mut answer =
            quotum_answers::logged_usage(&scenario.trace, periods, start, end, &question);
        answer.unknown.extend(Unlisted::of(&scenario).sentences());
        Ok(answer)
    }

    fn simulate(
        &self,
        scenario: Scenario,
        unlisted: &Unlisted,
        stored: Records,
    ) -> Result<UsageAnswer> {
        let source = &self.source;
        let is_present = scenario.snapshot_time.is_some() && source.logs.trace.is_empty();
        let cluster = SimulatedCluster::new(scenario, source.start);
        let (periods, question) = self.periods(cluster.control().configuration(), stored.zone())?;
        if let Some(until) = stored
            .span()
            .map(|it| it.end.timestamp())
            .filter(|it| source.start.is_some_and(|start| start < *it))
        {
            return Err(BadInput(format!(
                "--start lies before {until:.0}, up to which the input's ledger has counted"
            ))
            .into());
        }
        let mut cluster = cluster.with_ledger_of(periods, stored);
        let end = time_left(&question, cluster.now());
        if is_present && source.until.is_none() && cluster.last_manifest() == Millis::ZERO {
            // A preemption that is yet to be made has lost no hours.
            cluster.apply_inputs()?;
        } else {
            cluster.run(source.until.or(is_present.then_some(SignedDuration::ZERO)).or(end))?;
        }
        let mut answer = quotum_answers::usage(&cluster, &question);
        answer.unknown.extend(unlisted.sentences());
        Ok(answer)
    }
}

pub fn run(args: Args) -> Result<()> {
    let Args { source, output, .. } = &args;
    args.prices()?;
    // The zone is not known yet, and it decides the order of a local bound and an exact one.
    if matches!(args.from, Some(Bound::Exact(_))) == matches!(args.to, Some(Bound::Exact(_))) {
        args.question(&TimeZone::UTC)?;
    }
    let UsageAnswer { view, unknown, models_without_price, unused_prices, tied_prices } =
        if source.is_only_logs() {
            args.ask_logs()?
        } else if source.paths.is_empty() {
            args.ask_cluster()?
        } else {
            let (scenario, unlisted) = source.read_present()?;
            let stored = ledger::among(&scenario, args.period().start);
            args.simulate(scenario, &unlisted, stored)?
        };
    if let Some(message) = tied_prices {
        return Err(BadInput(message).into());
    }
    for model in models_without_price {
        let model =
            if model.is_empty() { "a GPU of unknown model".into() } else { format!("{model:?}") };
        tell(&format!("warning: {model} has no price, so no sum that includes it has a cost"));
    }
    for name in unused_prices {
        tell(&format!("warning: no GPU that was held has the price of {name:?}"));
    }
    let view = Qualified { view, unknown };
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

/// The time from `now` to the end of the question's period, if that has one.
fn time_left(question: &UsageQuestion, now: Timestamp) -> Option<SignedDuration> {
    Some(question.to?.duration_since(now).clamp(SignedDuration::ZERO, MAX_TIME))
}

fn price(text: &str) -> Result<Price, &'static str> {
    let (model, price) = text
        .rsplit_once('=')
        .map_or((None, text), |(model, price)| (Some(model.trim().into()), price));
    let price = price.trim().parse().ok().filter(|it| (0.0..=MAX_PRICE).contains(it));
    Ok((model, price.ok_or("expected a price such as 2.5 or h100=2.5")?))
}
