//! How amounts of quota count as GPUs.

use quotum_api::ResourceClass;
use quotum_control::Control;
pub use quotum_control::counted_class;
use quotum_engine::{Amount, FlavorId, FlavorResource};
use quotum_input::ModelGpus;
use quotum_ledger::Gpus;

/// The TFLOPS of one GPU in each flavor that has quota in them.
#[derive(Clone, Default)]
pub struct GpuScale {
    /// The TFLOPS by flavor, in thousandths. This is a cache, since a model has to be found from the flavor's labels.
    tflops: Vec<(FlavorId, i64)>,
}

impl GpuScale {
    pub fn of(control: &Control) -> Self {
        let capacity = control.capacity();
        let mut flavors = Vec::new();
        for (pair, _) in capacity.nominal_quotas() {
            if capacity.resource_type(pair.resource).class == ResourceClass::Tflops {
                flavors.push(pair.flavor);
            }
        }
        flavors.sort_unstable();
        flavors.dedup();
        Self { tflops: flavors.into_iter().map(|it| (it, tflops_of(it, control))).collect() }
    }

    pub fn has_tflops_quota(&self) -> bool {
        !self.tflops.is_empty()
    }

    /// The class in which a flavor's quota counts its GPUs.
    pub fn class_of(&self, flavor: FlavorId) -> ResourceClass {
        if self.cached(flavor).is_some() { ResourceClass::Tflops } else { ResourceClass::Gpu }
    }

    /// An amount as GPUs. It is zero unless its resource is of the `counted` class.
    #[inline]
    pub fn gpus(
        &self,
        counted: ResourceClass,
        pair: FlavorResource,
        amount: Amount,
        control: &Control,
    ) -> Gpus {
        match control.capacity().resource_type(pair.resource).class {
            class if class != counted => Gpus::ZERO,
            ResourceClass::Tflops => {
                let each = self.cached(pair.flavor);
                let each = each.unwrap_or_else(|| tflops_of(pair.flavor, control));
                Gpus::from_ratio(amount.get(), each.into())
            }
            _ => Gpus::from_milli(amount.get()),
        }
    }

    /// The GPUs in amounts that belong together, such as one job's. A flavor may come up twice.
    pub fn gpus_in(
        &self,
        amounts: impl Iterator<Item = (FlavorResource, Amount)> + Clone,
        control: &Control,
    ) -> impl Iterator<Item = (FlavorId, Gpus)> {
        let capacity = control.capacity();
        let counted = counted_class(capacity, amounts.clone().map(|(pair, _)| pair));
        amounts
            .filter(move |(pair, _)| capacity.resource_type(pair.resource).class == counted)
            .map(move |(pair, amount)| (pair.flavor, self.gpus(counted, pair, amount, control)))
    }

    fn cached(&self, flavor: FlavorId) -> Option<i64> {
        self.tflops.iter().find(|(it, _)| *it == flavor).map(|(_, tflops)| *tflops)
    }
}

pub fn exact_gpus(gpus: &ModelGpus) -> Gpus {
    Gpus::from_ratio(gpus.parts.into(), gpus.parts_per_gpu.into())
}

fn tflops_of(flavor: FlavorId, control: &Control) -> i64 {
    control.limits().tflops_of(&control.capacity().flavor_spec(flavor).labels)
}
