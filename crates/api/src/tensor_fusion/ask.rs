//! What a pod asks of GPUs, by annotation or as devices.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::annotations::{AMOUNTS, Annotations, malformed};
use super::names::*;
use super::node_labels::selected_models;
use super::{Device, Gpu, Malformed, Measure, Models, Pair, ProfileSpec, QuotaSpec, Size, Usage};
use crate::kueue::is_default;
use crate::meta::label;
use crate::{MILLI_PER_GPU, Quantity};

/// All of a GPU, in thousandths of a percent.
pub(super) const WHOLE: i64 = 100_000;
pub(super) const SIDES: [(Measure, Measure); 2] =
    [(Measure::TflopsRequest, Measure::TflopsLimit), (Measure::VramRequest, Measure::VramLimit)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Portion {
    Amount(i64),
    /// A share of a GPU, out of [`WHOLE`].
    Share(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ask {
    /// How many GPUs the pod's annotations ask for parts of. With a profile, zero leaves the number to the profile.
    count: i64,
    /// What the pod asks of each GPU, by measure.
    portions: [Option<Portion>; 4],
    /// The GPU models on which the pod may run. If there are none, it may run on any.
    pub models: Vec<String>,
    /// The devices that the pod's containers hold, whatever its annotations say.
    #[serde(default, skip_serializing_if = "is_default")]
    devices: Vec<(Device, i64)>,
    /// The MIG slice that the pod gets of each of its GPUs, however little it asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    partition: Option<Device>,
    /// TensorFusion has removed the devices that the annotations stand for, so any that remain count in addition.
    #[serde(default, skip_serializing_if = "is_default")]
    is_replaced: bool,
    /// A WorkloadProfile that has yet to be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: Option<String>,
}

/// Whether a pod asks for GPUs by annotation. TensorFusion gives GPUs to its workers, whoever labelled them, and a
/// client of a remote GPU has a worker that asks for it.
pub fn opts_in(meta: &ObjectMeta) -> bool {
    is_replaced(meta)
        || (label(meta, ENABLED) == Some("true") && label(meta, COMPONENT) != Some(CLIENT))
}

fn is_replaced(meta: &ObjectMeta) -> bool {
    label(meta, COMPONENT) == Some(WORKER)
}

impl Ask {
    pub fn whole(count: i64, models: Vec<String>) -> Self {
        Self::gpus(count, count * MILLI_PER_GPU, models)
    }

    /// An ask for `thousandths` of a GPU in all, as the same part of the compute and memory of each of `count` GPUs.
    pub fn gpus(count: i64, thousandths: i64, models: Vec<String>) -> Self {
        let share = (thousandths * (WHOLE / MILLI_PER_GPU)).checked_div(count).unwrap_or(0);
        Self { count, portions: [Some(Portion::Share(share)); 4], models, ..Self::default() }
    }

    /// Reads what a pod asks of GPUs. Absent if it needs none.
    pub fn of(meta: &ObjectMeta, spec: Option<&PodSpec>) -> Result<Option<Self>, Malformed> {
        let devices = spec.map(Device::held_by).unwrap_or_default();
        if devices.is_empty() && !opts_in(meta) {
            return Ok(None);
        }
        let models = spec.map(selected_models).unwrap_or_default();
        let mut ask = Self { devices, models, ..Self::default() };
        if opts_in(meta) {
            ask.is_replaced = is_replaced(meta);
            ask.read(&Annotations(meta))?;
        }
        Ok(Some(ask))
    }

    fn read(&mut self, annotations: &Annotations) -> Result<(), Malformed> {
        // TensorFusion writes a profile's values on each pod that it takes over.
        self.profile = annotations.text(PROFILE).filter(|_| !self.is_replaced).map(Into::into);
        self.portions = annotations.portions()?;
        let (count, model) = (annotations.count()?, annotations.text(GPU_MODEL));
        if count.is_some() || self.profile.is_none() {
            self.set_count(count.unwrap_or(1));
        }
        model.into_iter().for_each(|it| self.set_model(it));
        let is_dedicated = annotations.text(DEDICATED_GPU) == Some("true");
        if is_dedicated && model.is_none() && self.profile.is_none() {
            return malformed(DEDICATED_GPU, format!("needs {GPU_MODEL}"));
        }
        let is_whole = match annotations.partition().map(Device::mig) {
            Some(Some(slice)) => {
                self.partition = Some(slice);
                self.profile.is_some() || !self.devices.is_empty()
            }
            // TensorFusion's scheduler picks the least partition that will do, and a tenant any.
            Some(None) => annotations.text(GPU_IDS).is_none(),
            None => annotations.text(ISOLATION) == Some("shared"),
        };
        if is_whole || is_dedicated {
            self.portions = [Some(Portion::Share(WHOLE)); 4];
        }
        Ok(())
    }

    fn set_count(&mut self, count: i64) {
        self.count = if self.is_replaced { count } else { count.max(self.device_count()) };
    }

    /// Adds the model that a pod asks TensorFusion for, unless the pod holds devices. Only TensorFusion's scheduler
    /// keeps a pod to such a model, and it hands out no devices. A selector that rules the model out still counts.
    fn set_model(&mut self, model: &str) {
        if self.devices.is_empty() {
            if self.models.iter().any(|it| Models::stands_for(model, it)) {
                self.models.clear();
            }
            self.models.push(model.into());
        }
    }

    /// Like [`Self::of`], but a pod that cannot be read is taken to ask for whole GPUs, never for nothing.
    pub fn at_worst(meta: &ObjectMeta, spec: Option<&PodSpec>) -> Option<Self> {
        Self::of(meta, spec).unwrap_or_else(|_| {
            let annotations = Annotations(meta);
            let count = annotations.count().ok().flatten();
            let mut ask = Self {
                devices: spec.map(Device::held_by).unwrap_or_default(),
                is_replaced: is_replaced(meta),
                ..Self::whole(count.unwrap_or(1), Vec::new())
            };
            if let Some(profile) = annotations.text(PROFILE).filter(|_| !ask.is_replaced) {
                (ask.profile, ask.count) = (Some(profile.into()), count.unwrap_or(0));
            }
            Some(ask)
        })
    }

    /// Fills in from a profile what the pod's annotations leave out.
    pub(super) fn with_profile(mut self, profile: &ProfileSpec) -> Self {
        let some = |it: Option<Quantity>| it.filter(|it| !it.is_negative() && !it.is_zero());
        let amount = |it, measure: Measure| some(it).map(|it| Portion::Amount(measure.amount(it)));
        let side = |Pair { tflops, vram, compute }: &Pair| {
            let share = some(*compute).map(|it| Portion::Share(it.ceil_milli().min(WHOLE)));
            [amount(*tflops, Measure::TflopsRequest).or(share), amount(*vram, Measure::VramRequest)]
        };
        let base = [&profile.resources.requests, &profile.resources.limits].map(side);
        self.portions.iter_mut().zip(base.concat()).for_each(|(own, base)| *own = own.or(base));
        if self.count == 0 {
            self.set_count(profile.gpu_count.max(1).into());
        }
        if self.models.is_empty() && !profile.gpu_model.is_empty() {
            self.set_model(&profile.gpu_model);
        }
        Self { profile: None, ..self }
    }

    /// Fills in what is missing, so that a request never exceeds its limit. Of several quotas, the
    /// first that has a default gives it. A profile that is missing means whole GPUs.
    pub(super) fn with_defaults<'a>(
        mut self,
        quotas: impl Iterator<Item = &'a QuotaSpec> + Clone,
    ) -> Self {
        use Portion::{Amount, Share};
        if self.profile.is_some() {
            return Self { count: self.count.max(1), portions: [Some(Share(WHOLE)); 4], ..self };
        } else if self.count == 0 || self.partition.is_some() {
            return self;
        }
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
        if SIDES.into_iter().all(|(request, limit)| self.lacks(request) && self.lacks(limit)) {
            return Self { portions: [Some(Share(WHOLE)); 4], ..self };
        }
        // A pod that requests nothing would run for free.
        if SIDES.into_iter().all(|(request, _)| self.lacks(request)) {
            for (request, limit) in SIDES {
                self.portions[request as usize] = self.portions[limit as usize];
            }
        }
        // No limit would mean all of the GPU, so a cap on limits becomes the limit.
        for (request, limit) in SIDES {
            let cap = quotas.clone().filter_map(|it| it.cap(limit)).min();
            if let Some(cap) = cap.filter(|_| self.lacks(limit)) {
                [self.portions[request as usize], self.portions[limit as usize]] =
                    [Some(Amount(0)), Some(Amount(cap))];
            }
        }
        self
    }

    pub(super) fn lacks(&self, measure: Measure) -> bool {
        let portion = self.portions[measure as usize];
        matches!(portion, None | Some(Portion::Amount(0) | Portion::Share(0)))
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
        amounts.chain((self.count > 0).then(|| (GPU_COUNT, self.count.to_string())))
    }

    pub fn on_any_model(self) -> Self {
        Self { models: Vec::new(), ..self }
    }

    pub fn depends_on_model(&self) -> bool {
        !self.devices.is_empty()
            || self.partition.is_some()
            || self.portions.iter().any(|it| matches!(it, Some(Portion::Share(_))))
    }

    fn device_count(&self) -> i64 {
        self.devices.iter().map(|(_, count)| count).sum()
    }

    /// How many GPUs the pod takes all or part of.
    pub fn count(&self) -> i64 {
        if self.is_replaced {
            self.count + self.device_count()
        } else {
            self.count.max(self.device_count())
        }
    }

    /// What the annotations take of one GPU. Shares round down, so that those which make a whole fit in one.
    fn portion_of(&self, gpu: &Gpu) -> Usage {
        let model = gpu.whole;
        let own = |measure: Measure, whole: i64| match self.portions[measure as usize] {
            None => 0,
            Some(Portion::Amount(amount)) => i128::from(amount),
            Some(Portion::Share(share)) => {
                i128::from(whole) * i128::from(share) / i128::from(WHOLE)
            }
        };
        let (tflops, vram) =
            (own(Measure::TflopsRequest, model.tflops), own(Measure::VramRequest, model.vram));
        let asked = Usage::of(|measure| match measure {
            Measure::TflopsRequest => tflops,
            Measure::VramRequest => vram,
            Measure::TflopsLimit => tflops.max(own(measure, model.tflops)),
            Measure::VramLimit => vram.max(own(measure, model.vram)),
            Measure::Workers => 0,
        });
        self.partition.map_or(asked, |it| asked + all_of(it.size(gpu)).beyond(asked))
    }

    /// The most that the pod takes of any one GPU.
    pub fn of_each(&self, gpu: &Gpu) -> Usage {
        let devices = self.devices.iter().map(|(it, _)| all_of(it.size(gpu)));
        devices.fold(self.portion_of(gpu), |most, it| most + it.beyond(most))
    }

    /// What the pod is charged, which is at most what an `i64` holds. Until a runtime has replaced
    /// its devices, it may get either them or what its annotations ask for.
    pub fn charge(&self, gpu: &Gpu) -> Usage {
        let asked = self.portion_of(gpu) * self.count.into();
        let held: Usage =
            self.devices.iter().map(|(it, count)| all_of(it.size(gpu)) * (*count).into()).sum();
        let all = asked + if self.is_replaced { held } else { held.beyond(asked) };
        Usage::of(|it| if it == Measure::Workers { 1 } else { all[it].min(i64::MAX.into()) })
    }
}

fn all_of(Size { tflops, vram }: Size) -> Usage {
    Usage::of(|measure| [tflops, vram, tflops, vram, 0][measure as usize].into())
}
