//! How many GPUs a pod holds, a Node has and a quota allows.
//!
//! One GPU is what a Node offers as one, so that the three can be compared.

use k8s_openapi::api::core::v1::Pod;
use quotum_api::tensor_fusion::names::TFLOPS;
use quotum_api::tensor_fusion::{Ask, Device, Gpu, Measure};
use quotum_api::{Quantity, Resource};
use quotum_pods::{Limits, PodResources, ResourceList};

use crate::Gpus;

/// What a pod asks of GPUs.
#[derive(Clone, PartialEq)]
pub(super) struct Demand {
    pub ask: Option<Ask>,
    /// The whole GPUs of vendors that an [`Ask`] does not know.
    others: Gpus,
}

impl Demand {
    /// A pod's demand. Absent if it has none.
    pub fn of(pod: &Pod) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        let requests = PodResources::of(spec).with_defaults(&Limits::default(), None).total();
        let others = requests.iter().filter(|(name, _)| is_other_gpu(name));
        let others = others.map(|(_, amount)| Gpus::from_milli(amount.ceil_milli().into())).sum();
        let ask = Ask::at_worst(&pod.metadata, Some(spec));
        (ask.is_some() || others > Gpus::ZERO).then_some(Self { ask, others })
    }

    /// The GPUs on one model. A part is its share of the compute, or of the memory if it asks for no compute.
    pub fn on(&self, gpu: &Gpu) -> Gpus {
        let charge = self.ask.as_ref().map(|it| it.charge(gpu)).unwrap_or_default();
        let one = Device::Gpu.size(gpu);
        self.others
            + match charge[Measure::TflopsRequest] {
                0 => Gpus::from_ratio(charge[Measure::VramRequest], one.vram.into()),
                tflops => Gpus::from_ratio(tflops, one.tflops.into()),
            }
    }
}

/// Whether a resource is counted as GPUs.
pub(super) fn is_counted(resource: &str) -> bool {
    resource == TFLOPS || Device::of(resource).is_some() || is_other_gpu(resource)
}

fn is_other_gpu(resource: &str) -> bool {
    Resource::of(resource).is_gpu() && Device::of(resource).is_none()
}

/// The GPUs that the devices among some resources come to. Absent if there are none.
pub(super) fn in_devices(resources: &ResourceList, gpu: &Gpu) -> Option<Gpus> {
    let of = |name: &str, amount: &Quantity| {
        let device = Device::of(name).or(is_other_gpu(name).then_some(Device::Gpu))?;
        let tflops = i128::from(device.size(gpu).tflops) * i128::from(amount.ceil_milli());
        Some(match device {
            Device::Gpu => Gpus::from_milli(amount.ceil_milli().into()),
            _ => Gpus::from_ratio(tflops, i128::from(Device::Gpu.size(gpu).tflops) * 1000),
        })
    };
    resources.iter().filter_map(|(name, amount)| of(name, amount)).reduce(|a, b| a + b)
}

/// The GPUs that the TFLOPS among some resources come to. Absent if there are none.
pub(super) fn in_tflops(resources: &ResourceList, gpu: &Gpu) -> Option<Gpus> {
    let amount = resources.get(TFLOPS)?.ceil_milli();
    Some(Gpus::from_ratio(amount.into(), Device::Gpu.size(gpu).tflops.into()))
}
