//! The GPUs and parts of GPUs that containers hold as extended resources, and what each is worth.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde::{Deserialize, Serialize};

use super::models::words;
use super::names::{GPUS_WITH_MODELS, MIG_PREFIX, SHARED_GPU};
use super::{Models, Size};
use crate::Quantity;

/// The word in a model's name after which it says how the GPU is divided.
pub(super) const MIG: &str = "MIG";
pub(super) const SHARED: &str = "SHARED";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Device {
    /// Whatever a Node offers as one GPU.
    Gpu,
    TimeSliced,
    Mig {
        slices: u16,
        gib: u16,
    },
}

impl Device {
    /// The device that a resource stands for. Absent for a resource that is no GPU.
    pub fn of(resource: &str) -> Option<Self> {
        match resource.strip_prefix(MIG_PREFIX) {
            Some(profile) => Some(Self::mig(profile).unwrap_or(Self::Gpu)),
            None if resource == SHARED_GPU => Some(Self::TimeSliced),
            None => GPUS_WITH_MODELS.contains(&resource).then_some(Self::Gpu),
        }
    }

    /// Reads a MIG profile, such as `3g.40gb`.
    pub(super) fn mig(profile: &str) -> Option<Self> {
        let number = |unit| {
            words(profile).find_map(|it| it.strip_suffix(unit)?.parse().ok()).filter(|it| *it > 0)
        };
        Some(Self::Mig { slices: number("g")?, gib: number("gb")? })
    }

    /// The most of each device that a pod holds at any moment.
    pub(super) fn held_by(spec: &PodSpec) -> Vec<(Self, i64)> {
        let first = spec.init_containers.iter().flatten();
        let all = first.clone().chain(&spec.containers).flat_map(in_container);
        let held = all.map(|(it, _)| it).collect::<BTreeSet<_>>().into_iter().map(|device| {
            let of =
                |it| in_container(it).filter(|(it, _)| *it == device).map(|it| it.1).sum::<i64>();
            let (mut sidecars, mut peak) = (0, 0);
            for container in first.clone() {
                peak = peak.max(sidecars + of(container));
                if container.restart_policy.as_deref() == Some("Always") {
                    sidecars += of(container);
                }
            }
            (device, peak.max(sidecars + spec.containers.iter().map(of).sum::<i64>()))
        });
        held.collect()
    }

    pub fn size(self, gpu: &Gpu) -> Size {
        match self {
            Self::TimeSliced if gpu.time_sliced != Size::default() => gpu.time_sliced,
            Self::Gpu | Self::TimeSliced => gpu.device,
            Self::Mig { slices, gib } => {
                let tflops = gpu.tflops_of_28_slices.saturating_mul(slices.into()) / 28;
                Size { tflops: tflops.min(gpu.whole.tflops), vram: i64::from(gib) << 30 }
            }
        }
    }
}

fn in_container(container: &Container) -> impl Iterator<Item = (Device, i64)> {
    let [limits, requests] = container
        .resources
        .as_ref()
        .map_or([None; 2], |it| [&it.limits, &it.requests].map(Option::as_ref));
    let has_no_limit =
        move |(name, _): &(&String, _)| limits.is_none_or(|it| !it.contains_key(*name));
    let all =
        limits.into_iter().flatten().chain(requests.into_iter().flatten().filter(has_no_limit));
    all.filter_map(|(name, amount)| {
        let (device, count) = (Device::of(name)?, amount.0.parse::<Quantity>().ok()?.ceil_units());
        (count > 0).then_some((device, count.min(i32::MAX.into())))
    })
}

/// Into how many slices MIG divides the compute of a model.
pub fn mig_slices_of(model: &str) -> i64 {
    if ["A30", "RTX PRO 6000"].iter().any(|it| Models::stands_for(it, model)) { 4 } else { 7 }
}

/// What each way of asking is worth on one model, or at most on any of several.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gpu {
    /// The size of the whole card, which percentages are of.
    pub whole: Size,
    device: Size,
    /// The size of one time-sliced share. It is zero unless the card is time-sliced.
    time_sliced: Size,
    /// The TFLOPS of 28 MIG slices, since that many are whole cards whether a card has four or seven.
    tflops_of_28_slices: i64,
}

impl Gpu {
    /// A card of this size, divided as its name says.
    pub fn of(whole: Size, name: &str) -> Self {
        let cards = 28 / mig_slices_of(name);
        let mut gpu = Self {
            whole,
            device: whole,
            tflops_of_28_slices: whole.tflops.saturating_mul(cards),
            ..Self::default()
        };
        if let Some(slice) = name.split_once(MIG).and_then(|(_, profile)| Device::mig(profile)) {
            gpu.device = slice.size(&gpu);
        }
        if let Some(sharers) = sharers(name) {
            gpu.device =
                Size { tflops: gpu.device.tflops / sharers, vram: gpu.device.vram / sharers };
            gpu.time_sliced = gpu.device;
        }
        gpu
    }

    /// The larger of the two, field by field.
    pub fn max(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            device: self.device.max(other.device),
            time_sliced: self.time_sliced.max(other.time_sliced),
            tflops_of_28_slices: self.tflops_of_28_slices.max(other.tflops_of_28_slices),
        }
    }
}

pub(super) fn sharers(name: &str) -> Option<i64> {
    words(name).skip_while(|it| *it != SHARED).nth(1)?.parse().ok().filter(|it| *it > 0)
}
