//! TensorFusion's GPUResourceQuota at `tensor-fusion.ai/v1`, and how a pod asks for part of a GPU.

mod annotations;
mod ask;
mod claim;
mod devices;
mod models;
pub mod names;
mod node_labels;
mod profile;
mod quota;
mod rules;
mod usage;

pub use annotations::Malformed;
pub use ask::{Ask, opts_in};
pub use claim::{Claim, Verdict};
pub use devices::{Device, Gpu, mig_slices_of};
pub use models::{GpuModel, Models, Size};
pub use node_labels::{MODEL_LABELS, model_in};
pub use profile::*;
pub use quota::*;
pub use rules::{Limits, Rules};
pub use usage::{Measure, Usage};
