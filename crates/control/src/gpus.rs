//! Which amounts of quota count as GPUs, and how much of each makes one.

use quotum_api::{MILLI_PER_GPU, ResourceClass};
use quotum_engine::FlavorResource;
use quotum_lifecycle::Capacity;

use crate::NamespaceLimits;

/// The class of resource by which these amounts count their GPUs. TFLOPS cover whole GPUs too, so whole GPUs count only
/// where there are no TFLOPS.
pub fn counted_class(
    capacity: &Capacity,
    mut pairs: impl Iterator<Item = FlavorResource>,
) -> ResourceClass {
    if pairs.any(|it| capacity.resource_type(it.resource).class == ResourceClass::Tflops) {
        ResourceClass::Tflops
    } else {
        ResourceClass::Gpu
    }
}

/// How much of a flavor resource makes one GPU. Absent unless its resource is of the `counted` class.
pub(crate) fn per_gpu(
    counted: ResourceClass,
    pair: FlavorResource,
    capacity: &Capacity,
    limits: &NamespaceLimits,
) -> Option<i128> {
    match capacity.resource_type(pair.resource).class {
        class if class != counted => None,
        ResourceClass::Tflops => {
            Some(limits.tflops_of(&capacity.flavor_spec(pair.flavor).labels).into())
        }
        _ => Some(MILLI_PER_GPU.into()),
    }
}
