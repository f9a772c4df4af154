//! TensorFusion's GPUResourceQuota at `tensor-fusion.ai/v1`, and how a pod asks for part of a GPU.

mod ask;
mod claim;
mod models;
pub mod names;
mod quota;
mod rules;
mod usage;

pub use ask::{Ask, Malformed, opts_in};
pub use claim::{Claim, Verdict};
pub use models::{GpuModel, Models, Size};
pub use quota::*;
pub use rules::{Limits, Rules};
pub use usage::{Measure, Usage};
