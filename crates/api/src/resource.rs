//! What each resource is, and the integers in which it is counted.

use crate::Quantity;
use crate::tensor_fusion::names::{TFLOPS, VRAM};

/// The steps of [`Unit::MilliGpu`] in one GPU.
pub const MILLI_PER_GPU: i64 = 1000;

/// What follows from a resource's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub class: ResourceClass,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceClass {
    /// Whole GPUs of any vendor: a name that ends in `/gpu`.
    Gpu,
    /// TensorFusion's measure of a GPU's compute.
    Tflops,
    /// TensorFusion's measure of a GPU's memory.
    Vram,
    Other,
}

/// What one step of an amount stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A thousandth of a core or of a TFLOPS.
    Milli,
    /// A thousandth of a GPU. A pod takes whole GPUs, and only a row of a trace takes less.
    MilliGpu,
    Byte,
    One,
}

impl Resource {
    pub fn of(name: &str) -> Self {
        let (class, unit) = match name {
            TFLOPS => (ResourceClass::Tflops, Unit::Milli),
            VRAM => (ResourceClass::Vram, Unit::Byte),
            "cpu" => (ResourceClass::Other, Unit::Milli),
            "memory" | "ephemeral-storage" => (ResourceClass::Other, Unit::Byte),
            _ if name.ends_with("/gpu") => (ResourceClass::Gpu, Unit::MilliGpu),
            _ if name.starts_with("hugepages-") => (ResourceClass::Other, Unit::Byte),
            _ => (ResourceClass::Other, Unit::One),
        };
        Self { class, unit }
    }

    pub fn is_gpu(self) -> bool {
        self.class == ResourceClass::Gpu
    }

    /// Whether it measures a part of a GPU.
    pub fn is_fraction(self) -> bool {
        matches!(self.class, ResourceClass::Tflops | ResourceClass::Vram)
    }
}

impl Unit {
    /// The steps that a pod takes for a request. It rounds up.
    pub fn ceil(self, quantity: Quantity) -> i64 {
        match self {
            Self::Milli => quantity.ceil_milli(),
            _ => quantity.ceil_units().saturating_mul(self.smallest_request()),
        }
    }

    /// The steps that a node has. It rounds down, since a node has no more than it says.
    pub fn floor(self, quantity: Quantity) -> i64 {
        let steps = self.ceil(quantity);
        let is_rounded = self.quantity(steps.into()) > quantity;
        steps.saturating_sub(self.smallest_request() * i64::from(is_rounded))
    }

    pub fn quantity(self, steps: i128) -> Quantity {
        match self {
            Self::Milli | Self::MilliGpu => Quantity::from_milli(steps),
            Self::Byte => Quantity::binary(steps),
            Self::One => Quantity::from_units(steps),
        }
    }

    fn smallest_request(self) -> i64 {
        if self == Self::MilliGpu { MILLI_PER_GPU } else { 1 }
    }
}
