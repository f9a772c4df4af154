//! The strings that TensorFusion puts on objects, and those that quotum adds for its quota.

use crate::platform::names::{AMD_GPU, NVIDIA_GPU};

/// The label that, while it is `true`, lets a pod ask for GPUs by annotation.
pub const ENABLED: &str = "tensor-fusion.ai/enabled";
/// The label that TensorFusion's webhook gives a pod once it has replaced the pod's devices.
pub const COMPONENT: &str = "tensor-fusion.ai/component";
pub const WORKER: &str = "worker";
pub const CLIENT: &str = "client";

pub const TFLOPS_REQUEST: &str = "tensor-fusion.ai/tflops-request";
pub const TFLOPS_LIMIT: &str = "tensor-fusion.ai/tflops-limit";
pub const VRAM_REQUEST: &str = "tensor-fusion.ai/vram-request";
pub const VRAM_LIMIT: &str = "tensor-fusion.ai/vram-limit";
pub const PERCENT_REQUEST: &str = "tensor-fusion.ai/compute-percent-request";
pub const PERCENT_LIMIT: &str = "tensor-fusion.ai/compute-percent-limit";
pub const GPU_COUNT: &str = "tensor-fusion.ai/gpu-count";
pub const GPU_INDICES: &str = "tensor-fusion.ai/gpu-indices";
pub const GPU_MODEL: &str = "tensor-fusion.ai/gpu-model";
pub const DEDICATED_GPU: &str = "tensor-fusion.ai/dedicated-gpu";
pub const ISOLATION: &str = "tensor-fusion.ai/isolation";
pub const PARTITION: &str = "tensor-fusion.ai/partition-id";
pub const PROFILE: &str = "tensor-fusion.ai/workload-profile";

/// Every annotation that bears on a charge.
pub const ASKING: [&str; 13] = [
    TFLOPS_REQUEST,
    TFLOPS_LIMIT,
    VRAM_REQUEST,
    VRAM_LIMIT,
    PERCENT_REQUEST,
    PERCENT_LIMIT,
    GPU_COUNT,
    GPU_INDICES,
    GPU_MODEL,
    DEDICATED_GPU,
    ISOLATION,
    PARTITION,
    PROFILE,
];

/// The annotation that TensorFusion's scheduler writes when it has chosen a pod's GPUs.
pub const GPU_IDS: &str = "tensor-fusion.ai/gpu-ids";

/// The annotations that a runtime reads only when it places a pod.
pub const FIXED_AT_START: [&str; 6] =
    [GPU_COUNT, GPU_INDICES, GPU_MODEL, DEDICATED_GPU, ISOLATION, PROFILE];

/// The resources in which a ClusterQueue or a Cohort holds fractional quota.
pub const TFLOPS: &str = "tensor-fusion.ai/tflops";
pub const VRAM: &str = "tensor-fusion.ai/vram";
/// TensorFusion adds a resource of this name to a pod to number it. It stands for no capacity.
pub const DEVICE_INDEX_PREFIX: &str = "tensor-fusion.ai/index";
/// The whole GPUs whose models are known, so that they can be charged in TFLOPS and VRAM. Other
/// vendors' are [GPUs](crate::ResourceClass::Gpu) too, but count only by the piece.
pub const GPUS_WITH_MODELS: [&str; 2] = [NVIDIA_GPU, AMD_GPU];
pub const SHARED_GPU: &str = "nvidia.com/gpu.shared";
pub const MIG_PREFIX: &str = "nvidia.com/mig-";

/// The scheduling gate of a pod that is not charged yet.
pub const GATE: &str = "quotum.dev/gpu-quota";
/// The label of a namespace that has a quota. The webhook is called for no other namespace.
pub const HAS_QUOTA: &str = "quotum.dev/has-gpu-quota";
/// On a quota: the spec that stays in force if it is made invalid.
pub const LAST_VALID_SPEC: &str = "quotum.dev/last-valid-spec";
/// The prefix of a quota's annotations that each hold a [`Claim`](super::Claim). The pod's UID follows it.
pub const CLAIM_PREFIX: &str = "claim.quotum.dev/";

/// A quota's condition, which is there only while it is false.
pub const PODS_RELEASED: &str = "PodsReleased";
