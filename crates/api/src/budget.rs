//! Reading the annotations that give a ClusterQueue or a Cohort a budget of GPU-hours.

use std::fmt;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::annotations::{GPU_HOUR_WEIGHTS, GPU_HOURS, OVER_BUDGET};
use crate::calendar::CalendarPeriod;
use crate::decimal::Decimal;
use crate::meta::annotation;
use crate::tensor_fusion::Models;

pub const KEYS: [&str; 3] = [GPU_HOURS, OVER_BUDGET, GPU_HOUR_WEIGHTS];

const MILLIS_PER_HOUR: i64 = 3_600_000;
const MOST_HOURS: i64 = 1_000_000_000_000;
const MOST_WEIGHT: u32 = 1_000_000;

// What an annotation accepts. Where the mistake is plain, the words name it.
pub(crate) const A_BUDGET: &str =
    "GPU-hours for each `day`, `week`, `month` or `quarter`, such as `10000/month`";
const A_PERIOD: &str = "a period after the number: `/day`, `/week`, `/month` or `/quarter`";
const NO_POINT: &str =
    "a number whose point cannot be a thousands separator, such as `10000/month` or `10.5/day`";
const NO_COMMA: &str = "a number with a point before its fraction, such as `1.5/day`";
const NOT_NEGATIVE: &str = "a number of GPU-hours that is not negative, such as `10000/month`";
const NOT_HUGE: &str = "at most 1000000000000 GPU-hours";
pub(crate) const AN_ACTION: &str = "`warn`, `yield` or `hold`";
pub(crate) const WEIGHTS: &str =
    "GPU models or flavors with weights from 0 to 1000000, such as `h100=2,t4=0.25`";
const EACH_ONCE: &str = "each model or flavor only once, as in `h100=2,t4=0.25`";
const THOUSANDTHS: &str = "weights with at most three decimals, such as `t4=0.125`";

/// The GPU time that may be used in each calendar period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub gpu_millis: i64,
    pub period: CalendarPeriod,
}

/// What becomes of the jobs under a budget that is spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OverBudget {
    #[default]
    Warn,
    Yield,
    Hold,
}

/// What an hour of each model or flavor counts as, in thousandths of a GPU-hour.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Weights(Arc<[(String, u32)]>);

/// What one ClusterQueue or Cohort says of budgets. A field is absent if it is not set there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BudgetSettings {
    pub budget: Option<Budget>,
    /// One that cannot be read is `Warn`, so that it holds nothing.
    pub over_budget: Option<OverBudget>,
    /// `Some(None)` stands for weights that cannot be read.
    pub weights: Option<Option<Weights>>,
}

impl BudgetSettings {
    pub fn read(meta: &ObjectMeta) -> Self {
        let of = |key| annotation(meta, key);
        Self {
            budget: of(GPU_HOURS).and_then(|it| Budget::parse(it).ok()),
            over_budget: of(OVER_BUDGET).map(|it| OverBudget::parse(it).unwrap_or_default()),
            weights: of(GPU_HOUR_WEIGHTS).map(|it| Weights::parse(it).ok()),
        }
    }
}

/// What one of the [`KEYS`] accepts, if `value` is not among that.
pub(crate) fn refusal(key: &str, value: &str) -> Option<&'static str> {
    match key {
        GPU_HOURS => Budget::parse(value).err(),
        OVER_BUDGET => OverBudget::parse(value).err(),
        GPU_HOUR_WEIGHTS => Weights::parse(value).err(),
        _ => None,
    }
}

impl Budget {
    fn parse(value: &str) -> Result<Self, &'static str> {
        let value = value.trim().to_lowercase();
        if value.starts_with('-') {
            return Err(NOT_NEGATIVE);
        }
        let is_of_number = |it: char| it.is_ascii_digit() || ".,_ ".contains(it);
        let (number, rest) =
            value.split_at(value.find(|it| !is_of_number(it)).unwrap_or(value.len()));
        let number = without_separators(number.trim())?;
        let Some((hours, "")) = Decimal::split_off(&number) else { return Err(A_BUDGET) };

        let mut words = rest.split([' ', '/', '-', '\t']).filter(|it| !it.is_empty()).peekable();
        let exponent = words.next_if(|it| ["k", "kh"].contains(it)).map_or(0, |_| 3);
        let is_filler = |it: &&str| {
            ["gpu", "gpuh", "h", "hr", "hrs", "hour", "hours", "per", "a", "each"].contains(it)
        };
        let period = match words.skip_while(is_filler).collect::<Vec<_>>()[..] {
            ["day" | "daily" | "d"] => CalendarPeriod::Day,
            ["week" | "weekly" | "wk" | "w"] => CalendarPeriod::Week,
            ["month" | "monthly" | "mo"] => CalendarPeriod::Month,
            ["quarter" | "quarterly" | "q"] => CalendarPeriod::Quarter,
            [] => return Err(A_PERIOD),
            _ => return Err(A_BUDGET),
        };
        let gpu_millis = i64::try_from(hours.scale(MILLIS_PER_HOUR as u64, exponent).whole).ok();
        let gpu_millis = gpu_millis.filter(|it| *it <= MOST_HOURS * MILLIS_PER_HOUR);
        Ok(Self { gpu_millis: gpu_millis.ok_or(NOT_HUGE)?, period })
    }

    pub fn hours(self) -> f64 {
        self.gpu_millis as f64 / MILLIS_PER_HOUR as f64
    }
}

/// A number without the separators between its groups of three digits.
fn without_separators(number: &str) -> Result<String, &'static str> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let groups: Vec<_> = whole.split([',', '_', ' ']).collect();
    let may_be_group = (1..=3).contains(&groups[0].len()) && !whole.starts_with('0');
    // `10.000` is ten in some countries and ten thousand in others.
    if fraction.contains('.') || (groups.len() == 1 && may_be_group && fraction.len() == 3) {
        return Err(NO_POINT);
    }
    if groups.len() > 1 && !(may_be_group && groups[1..].iter().all(|it| it.len() == 3)) {
        return Err(if whole.contains(',') { NO_COMMA } else { A_BUDGET });
    }
    Ok(format!("{}.{fraction}", groups.concat()))
}

/// Writes the budget as its annotation would give it.
impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.hours(), self.period.name())
    }
}

impl OverBudget {
    fn parse(value: &str) -> Result<Self, &'static str> {
        let mut all = [Self::Warn, Self::Yield, Self::Hold].into_iter();
        all.find(|it| value.trim().eq_ignore_ascii_case(it.name())).ok_or(AN_ACTION)
    }

    pub fn name(self) -> &'static str {
        ["warn", "yield", "hold"][self as usize]
    }
}

impl Weights {
    /// The weight of a GPU that no name stands for.
    pub const ONE: u32 = 1000;

    fn parse(value: &str) -> Result<Self, &'static str> {
        let mut all: Vec<(String, u32)> = Vec::new();
        for entry in value.split([',', ';', '\n']).filter(|it| !it.trim().is_empty()) {
            let (name, weight) = entry.split_once(['=', ':']).ok_or(WEIGHTS)?;
            let Some((weight, "")) = Decimal::split_off(weight.trim()) else { return Err(WEIGHTS) };
            let (name, weight) = (name.trim(), weight.scale(1, 3));
            let is_same = |it: &str| Models::stands_for(it, name) && Models::stands_for(name, it);
            match u32::try_from(weight.whole).ok().filter(|it| *it <= MOST_WEIGHT * Self::ONE) {
                _ if !name.contains(char::is_alphanumeric) => return Err(WEIGHTS),
                _ if weight.has_remainder => return Err(THOUSANDTHS),
                _ if all.iter().any(|(it, _)| is_same(it)) => return Err(EACH_ONCE),
                weight => all.push((name.into(), weight.ok_or(WEIGHTS)?)),
            }
        }
        Ok(Self(all.into()))
    }

    /// The weight of a GPU of this model and flavor. The longest name that stands for either wins, and then the last.
    pub fn of(&self, model: &str, flavor: &str) -> u32 {
        let fitting = self.iter().filter(|(name, _)| Self::is_for(name, model, flavor));
        fitting.max_by_key(|(name, _)| name.len()).map_or(Self::ONE, |(_, weight)| weight)
    }

    /// Whether the name of a weight stands for a model or a flavor.
    pub fn is_for(name: &str, model: &str, flavor: &str) -> bool {
        Models::stands_for(name, model) || Models::stands_for(name, flavor)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0.iter().map(|(name, weight)| (&**name, *weight))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_as_people_type_it() {
        for (typed, meant) in [
            ("10000/month", "10000/month"),
            (" 10,000 / Month ", "10000/month"),
            ("10 000 GPU-hours per month", "10000/month"),
            ("1_250_000.5h/quarter", "1250000.5/quarter"),
            ("2.5k weekly", "2500/week"),
            ("0.125/d", "0.125/day"),
            ("0/day", "0/day"),
        ] {
            assert_eq!(Budget::parse(typed).map(|it| it.to_string()), Ok(meant.into()), "{typed}");
        }
    }

    #[test]
    fn a_budget_that_could_mean_two_things_is_refused_with_the_cause() {
        for (typed, accepted) in [
            ("10000", A_PERIOD),
            ("10000h", A_PERIOD),
            ("10.000/month", NO_POINT),
            ("1.000.000/month", NO_POINT),
            ("1,5/day", NO_COMMA),
            ("-5/day", NOT_NEGATIVE),
            ("9999999999999999999999999999999999999999999/day", NOT_HUGE),
            ("10/m", A_BUDGET),
            ("10m/month", A_BUDGET),
            ("10/year", A_BUDGET),
            ("10/2 weeks", A_BUDGET),
            ("/month", A_BUDGET),
            ("", A_BUDGET),
            ("１０/月", A_BUDGET),
        ] {
            assert_eq!(Budget::parse(typed), Err(accepted), "{typed}");
        }
    }

    #[test]
    fn the_longest_name_gives_the_weight() {
        let weights = Weights::parse("H100 = 2, h100 pcie: 1.5; spot=0,t4=.25,").unwrap();
        let of = |model, flavor| weights.of(model, flavor);
        assert_eq!([of("NVIDIA-H100-PCIe", "a"), of("NVIDIA-H100-80GB", "a")], [1500, 2000]);
        assert_eq!([of("", "gpu-t4"), of("Tesla-T4", "spot"), of("A100", "a")], [250, 0, 1000]);
        let refusals = ["h100", "=2", "h100=-1", "t4=0,25", "h100=2,H100=3", "t4=0.0001"];
        assert_eq!(
            refusals.map(|it| Weights::parse(it).unwrap_err()),
            [WEIGHTS, WEIGHTS, WEIGHTS, WEIGHTS, EACH_ONCE, THOUSANDTHS]
        );
    }
}
