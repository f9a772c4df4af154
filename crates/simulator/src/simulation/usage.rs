//! From the log of who held what to GPU-hours.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use quotum_api::tensor_fusion::Models;
use quotum_usage::Hours;
use quotum_views::{Dimension, GpuHours, Usage, UsageRow};

use super::Simulation;
use crate::clock::Clock;
use crate::ledger::Ledger;

#[derive(Default)]
pub struct UsageQuestion {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub by: Vec<Dimension>,
    pub namespace: Option<String>,
    /// Of a GPU-hour, by model or flavor. One without a name is for all the rest.
    pub prices: Vec<(Option<String>, f64)>,
}

pub struct UsageAnswer {
    pub view: Usage,
    pub models_without_price: BTreeSet<String>,
    pub unused_prices: BTreeSet<String>,
}

#[derive(Default)]
struct Sum {
    hours: Hours,
    cost: f64,
    lacks_price: bool,
}

impl UsageQuestion {
    /// The one with the longest name wins, and then the last.
    fn price(&self, names: [&str; 2]) -> Option<&(Option<String>, f64)> {
        let fits = |short: &String| names.iter().any(|it| Models::stands_for(short, it));
        let fitting = self.prices.iter().filter(|(name, _)| name.as_ref().is_none_or(fits));
        fitting.max_by_key(|(name, _)| name.as_ref().map(String::len))
    }
}

impl Sum {
    fn add(&mut self, hours: &Hours, price: Option<f64>) {
        self.hours.add(hours);
        self.cost += (hours.owned + hours.borrowed + hours.lost) * price.unwrap_or(0.0);
        self.lacks_price |= price.is_none();
    }

    fn view(&self) -> GpuHours {
        let Hours { jobs, owned, borrowed, lost } = &self.hours;
        // Sums of fractions leave noise in the last digits.
        let tidy = |it: f64| (it * 1e6).round() / 1e6;
        GpuHours {
            jobs: jobs.len() as u64,
            gpu_hours: tidy(owned + borrowed + lost),
            owned_gpu_hours: tidy(*owned),
            borrowed_gpu_hours: tidy(*borrowed),
            lost_gpu_hours: tidy(*lost),
            cost: (!self.lacks_price && !jobs.is_empty()).then(|| tidy(self.cost)),
        }
    }
}

impl Simulation {
    /// Keeps what [`usage`](Self::usage) needs.
    pub fn with_ledger(mut self) -> Self {
        self.meter.ledger = Some(Ledger::default());
        self
    }

    pub fn usage(&self, question: &UsageQuestion) -> UsageAnswer {
        answer(self.meter.ledger.as_ref().unwrap_or(&Ledger::default()), question, self.clock)
    }
}

fn answer(ledger: &Ledger, question: &UsageQuestion, clock: Clock) -> UsageAnswer {
    let to = question.to.map_or(clock.now, |it| clock.offset_of(it).min(clock.now));
    let from = question.from.map_or(ledger.earliest, |it| clock.offset_of(it)).min(to);
    let (mut rows, mut total, mut unpriced) =
        (BTreeMap::<_, Sum>::new(), Sum::default(), BTreeSet::new());
    let mut unused_prices: BTreeSet<_> =
        question.prices.iter().filter_map(|it| it.0.clone()).collect();
    for (place, hours) in ledger.log.hours(from..to) {
        if question.namespace.as_ref().is_some_and(|it| *it != place.namespace) {
            continue;
        }
        let model = ledger.models.get(&place.flavor).unwrap_or(&place.flavor);
        let namespace = Some(&place.namespace).filter(|it| !it.is_empty());
        let names = [ledger.cohorts.get(&place.queue), Some(&place.queue), namespace, Some(model)];
        let names =
            Dimension::ALL.map(|it| names[it as usize].filter(|_| question.by.contains(&it)));
        let (name, price) = question.price([model, &place.flavor]).cloned().unzip();
        name.flatten().into_iter().for_each(|it| _ = unused_prices.remove(&it));
        unpriced.extend((price.is_none() && !question.prices.is_empty()).then(|| model.clone()));
        rows.entry(names).or_default().add(&hours, price);
        total.add(&hours, price);
    }
    let rows = rows.into_iter().map(|(names, sum)| {
        let [cohort, queue, namespace, model] = names.map(Option::<&String>::cloned);
        UsageRow { cohort, queue, namespace, model, hours: sum.view() }
    });
    let [from, to] = [from, to].map(|now| Clock { now, ..clock }.text());
    let by = Dimension::ALL.into_iter().filter(|it| question.by.contains(it)).collect();
    UsageAnswer {
        view: Usage { from, to, by, total: total.view(), rows: rows.collect() },
        models_without_price: unpriced,
        unused_prices,
    }
}
