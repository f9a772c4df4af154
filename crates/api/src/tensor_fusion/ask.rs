//! What a pod asks of GPUs, by annotation or as whole ones.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::names::*;
use super::{Measure, Models, QuotaSpec, Size, Usage};
use crate::Quantity;
use crate::meta::{annotation, label};

const MAX_COUNT: i64 = 128;
/// All of a GPU, in thousandths of a percent.
const WHOLE: i64 = 100_000;
const AMOUNTS: [&str; 4] = [TFLOPS_REQUEST, VRAM_REQUEST, TFLOPS_LIMIT, VRAM_LIMIT];
const SIDES: [(Measure, Measure); 2] =
    [(Measure::TflopsRequest, Measure::TflopsLimit), (Measure::VramRequest, Measure::VramLimit)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Portion {
    Amount(i64),
    /// Out of [`WHOLE`].
    Share(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ask {
    pub count: i64,
    /// Of each GPU, by measure.
    portions: [Option<Portion>; 4],
    /// It will run on one of these, or on any model if there is none.
    pub models: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Malformed {
    pub annotation: &'static str,
    pub message: String,
}

pub fn opts_in(meta: &ObjectMeta) -> bool {
    label(meta, ENABLED) == Some("true")
}

impl Ask {
    pub fn whole(count: i64, models: Vec<String>) -> Self {
        Self { count, portions: [Some(Portion::Share(WHOLE)); 4], models }
    }

    /// Thousandths of a GPU in all, as the same part of the compute and memory of `count` of them.
    pub fn gpus(count: i64, thousandths: i64, models: Vec<String>) -> Self {
        let share = (thousandths * (WHOLE / 1000)).checked_div(count).unwrap_or(0);
        Self { count, portions: [Some(Portion::Share(share)); 4], models }
    }

    /// Absent for a pod that needs no GPU.
    pub fn of(meta: &ObjectMeta, spec: Option<&PodSpec>) -> Result<Option<Self>, Malformed> {
        let whole_gpus = spec.map_or(0, whole_gpus);
        let selected = || spec.map(selected_models).unwrap_or_default();
        if !opts_in(meta) {
            return Ok((whole_gpus > 0).then(|| Self::whole(whole_gpus, selected())));
        }
        let annotations = Annotations(meta);
        let count = annotations.count()?.unwrap_or(1).max(whole_gpus);
        let model = annotations.text(GPU_MODEL).filter(|it| !it.is_empty());
        let models = model.map_or_else(selected, |it| vec![it.into()]);
        let portions = annotations.portions()?;
        match annotations.text(DEDICATED_GPU) {
            Some("true") if model.is_none() => {
                malformed(DEDICATED_GPU, format!("needs {GPU_MODEL}"))
            }
            Some("true") => Ok(Some(Self::whole(count, models))),
            _ => Ok(Some(Self { count, portions, models })),
        }
    }

    /// A pod that cannot be read is taken to ask for whole GPUs, never for nothing.
    pub fn at_worst(meta: &ObjectMeta, spec: Option<&PodSpec>) -> Option<Self> {
        Self::of(meta, spec).unwrap_or_else(|_| {
            let count = Annotations(meta).count().ok().flatten();
            Some(Self::whole(count.unwrap_or(spec.map_or(0, whole_gpus).max(1)), Vec::new()))
        })
    }

    /// Fills in what is missing, so that a request never exceeds its limit. Of several quotas, the
    /// first that has a default gives it.
    pub fn with_defaults<'a>(
        mut self,
        quotas: impl Iterator<Item = &'a QuotaSpec> + Clone,
    ) -> Self {
        use Portion::{Amount, Share};
        let default = |measure| quotas.clone().find_map(|it| it.default_amount(measure));
        for (request, limit) in SIDES {
            let (low, high) = (default(request), default(limit));
            let own = [request, limit].map(|it| self.portions[it as usize]);
            [self.portions[request as usize], self.portions[limit as usize]] = match own {
                [Some(_), Some(_)] => own,
                [Some(share @ Share(_)), None] | [None, Some(share @ Share(_))] => [Some(share); 2],
                [Some(Amount(own)), None] => {
                    [Some(own), Some(own.max(high.unwrap_or(0)))].map(|it| it.map(Amount))
                }
                [None, Some(Amount(own))] => {
                    [own.min(low.unwrap_or(own)), own].map(|it| Some(Amount(it)))
                }
                [None, None] => {
                    [low.into_iter().chain(high).min(), high.or(low)].map(|it| it.map(Amount))
                }
            };
        }
        let is_nothing =
            |portion: &Option<Portion>| matches!(portion, None | Some(Amount(0) | Share(0)));
        if self.portions.iter().all(is_nothing) {
            return Self::whole(self.count, self.models);
        }
        // No limit would mean all of the GPU, so a cap on limits becomes the limit.
        for (request, limit) in SIDES {
            let cap = quotas.clone().filter_map(|it| it.cap(limit)).min();
            if let Some(cap) = cap.filter(|_| is_nothing(&self.portions[limit as usize])) {
                [self.portions[request as usize], self.portions[limit as usize]] =
                    [Some(Amount(0)), Some(Amount(cap))];
            }
        }
        self
    }

    /// The annotations that make a pod ask for this, beside those that it has.
    pub(super) fn annotations(&self) -> impl Iterator<Item = (&'static str, String)> {
        let amounts = Measure::ALL.into_iter().zip(AMOUNTS).zip(self.portions);
        let amounts = amounts.filter_map(|((measure, key), portion)| match portion? {
            Portion::Amount(amount) => Some((key, measure.quantity(amount.into()).to_string())),
            Portion::Share(share) if self.portions[Measure::VramLimit as usize] != portion => {
                let key = if key == TFLOPS_REQUEST { PERCENT_REQUEST } else { PERCENT_LIMIT };
                Some((key, (share as f64 / 1000.0).to_string()))
            }
            Portion::Share(_) => None,
        });
        amounts.chain([(GPU_COUNT, self.count.to_string())])
    }

    pub fn depends_on_model(&self) -> bool {
        self.portions.iter().any(|it| matches!(it, Some(Portion::Share(_))))
    }

    /// What it takes of each GPU. Shares round down, so that those which make a whole fit in one.
    pub fn of_each(&self, model: Size) -> Usage {
        let own = |measure: Measure, whole: i64| match self.portions[measure as usize] {
            None => 0,
            Some(Portion::Amount(amount)) => i128::from(amount),
            Some(Portion::Share(share)) => {
                i128::from(whole) * i128::from(share) / i128::from(WHOLE)
            }
        };
        let (tflops, vram) =
            (own(Measure::TflopsRequest, model.tflops), own(Measure::VramRequest, model.vram));
        Usage::of(|measure| match measure {
            Measure::TflopsRequest => tflops,
            Measure::VramRequest => vram,
            Measure::TflopsLimit => tflops.max(own(measure, model.tflops)),
            Measure::VramLimit => vram.max(own(measure, model.vram)),
            Measure::Workers => 0,
        })
    }

    /// What the pod is charged, which is at most what an `i64` holds.
    pub fn charge(&self, model: Size) -> Usage {
        let all = self.of_each(model) * self.count.into();
        Usage::of(|it| if it == Measure::Workers { 1 } else { all[it].min(i64::MAX.into()) })
    }
}

fn malformed<T>(annotation: &'static str, message: String) -> Result<T, Malformed> {
    Err(Malformed { annotation, message })
}

struct Annotations<'a>(&'a ObjectMeta);

impl<'a> Annotations<'a> {
    fn text(&self, key: &str) -> Option<&'a str> {
        annotation(self.0, key).map(str::trim)
    }

    fn quantity(&self, key: &'static str) -> Result<Option<Quantity>, Malformed> {
        let Some(text) = self.text(key) else { return Ok(None) };
        match text.parse::<Quantity>() {
            Ok(quantity) if quantity.is_negative() => {
                malformed(key, format!("{text:?} is negative"))
            }
            Ok(quantity) => Ok(Some(quantity)),
            Err(_) => {
                malformed(key, format!("{text:?} is not a quantity, such as 10, 500m or 8Gi"))
            }
        }
    }

    fn share(&self, key: &'static str) -> Result<Option<Portion>, Malformed> {
        match self.quantity(key)?.map(Quantity::ceil_milli) {
            Some(share) if share > WHOLE => malformed(key, "must be from 0 to 100".into()),
            share => Ok(share.map(Portion::Share)),
        }
    }

    /// A limit of zero is no limit, and a percentage yields to TFLOPS.
    fn portions(&self) -> Result<[Option<Portion>; 4], Malformed> {
        use Portion::{Amount, Share};
        let mut all = [None; 4];
        for (measure, key) in Measure::ALL.into_iter().zip(AMOUNTS) {
            all[measure as usize] = self.quantity(key)?.map(|it| Amount(measure.amount(it)));
        }
        let (request, limit) = (self.share(PERCENT_REQUEST)?, self.share(PERCENT_LIMIT)?);
        let [tflops_request, _, tflops_limit, vram_limit] = &mut all;
        tflops_limit.take_if(|it| *it == Amount(0));
        vram_limit.take_if(|it| *it == Amount(0));
        *tflops_request = tflops_request.or(request.filter(|_| tflops_limit.is_none()));
        *tflops_limit = tflops_limit.or(limit.filter(|it| *it != Share(0)));
        for (request, limit) in SIDES {
            match [request, limit].map(|it| all[it as usize]) {
                [Some(Amount(low)), Some(Amount(high))] if low > high => {
                    return malformed(
                        AMOUNTS[request as usize],
                        format!("exceeds {}", AMOUNTS[limit as usize]),
                    );
                }
                [Some(Share(low)), Some(Share(high))] if low > high => {
                    return malformed(PERCENT_REQUEST, format!("exceeds {PERCENT_LIMIT}"));
                }
                _ => {}
            }
        }
        Ok(all)
    }

    fn count(&self) -> Result<Option<i64>, Malformed> {
        let is_in_range = |count: &i64| (1..=MAX_COUNT).contains(count);
        let count = self.text(GPU_COUNT).map(|text| match text.parse().ok().filter(is_in_range) {
            Some(count) => Ok(count),
            None => malformed(
                GPU_COUNT,
                format!("{text:?} is not a whole number from 1 to {MAX_COUNT}"),
            ),
        });
        let indices = self.text(GPU_INDICES).filter(|it| !it.is_empty()).map(|text| {
            let all: Option<BTreeSet<u32>> =
                text.split(',').map(|it| it.trim().parse().ok()).collect();
            match all.map(|it| it.len() as i64).filter(is_in_range) {
                Some(count) => Ok(count),
                None => malformed(
                    GPU_INDICES,
                    format!("{text:?} is not 1 to {MAX_COUNT} device numbers, separated by commas"),
                ),
            }
        });
        Ok(indices.transpose()?.or(count.transpose()?))
    }
}

/// The most that the pod holds at any moment.
fn whole_gpus(spec: &PodSpec) -> i64 {
    let of = |container: &Container| {
        let Some(resources) = &container.resources else { return 0 };
        let each = WHOLE_GPUS.iter().filter_map(|name| {
            let text = [&resources.limits, &resources.requests]
                .into_iter()
                .flatten()
                .find_map(|it| it.get(*name))?;
            Some(text.0.parse::<Quantity>().ok()?.ceil_units().clamp(0, i32::MAX.into()))
        });
        each.sum::<i64>()
    };
    let (mut sidecars, mut peak) = (0, 0);
    for container in spec.init_containers.iter().flatten() {
        peak = peak.max(sidecars + of(container));
        if container.restart_policy.as_deref() == Some("Always") {
            sidecars += of(container);
        }
    }
    peak.max(sidecars + spec.containers.iter().map(of).sum::<i64>())
}

/// The models that its selector names, or else every term of its required affinity.
fn selected_models(spec: &PodSpec) -> Vec<String> {
    if let Some(model) = spec.node_selector.as_ref().and_then(Models::named_in) {
        return vec![model.into()];
    }
    let affinity = spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
    let required =
        affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
    let by_term = required.iter().flat_map(|it| &it.node_selector_terms).map(|term| {
        let mut tests = term.match_expressions.iter().flatten();
        tests.find(|it| it.operator == "In" && Models::LABELS.contains(&&*it.key))?.values.clone()
    });
    by_term.collect::<Option<Vec<_>>>().unwrap_or_default().concat()
}
