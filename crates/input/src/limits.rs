//! Bounds on input. Each lies well above real use, and is checked before the work that it bounds.

use jiff::SignedDuration;

/// The largest size of one manifest file or trace.
pub const MAX_FILE_BYTES: u64 = 512 << 20;

/// How deep mappings and lists may nest in a document.
pub const MAX_NESTING: usize = 128;

/// How many values the YAML aliases of one file may expand to.
pub const MAX_ALIASED_VALUES: usize = 2_000_000;

/// How many kustomizations may lie on the way from an overlay to its deepest base, both included.
pub const MAX_KUSTOMIZATION_DEPTH: usize = 64;

/// How many values the kustomizations of one path may read and add. A base counts each time that it is used.
pub const MAX_KUSTOMIZED_VALUES: usize = 2_000_000;

/// How many cohorts may lie on the way from a cohort to its root, both included.
pub const MAX_COHORT_DEPTH: usize = 64;

/// The most lines of all traces together.
pub const MAX_TRACE_LINES: usize = 20_000_000;

/// The most pods of one job in a trace.
pub const MAX_PODS: i64 = 1_000_000;

/// The most GPUs of one job in a trace.
pub const MAX_GPUS: i64 = 1_000_000_000;

/// The longest duration and the latest offset from the start: 100 years.
pub const MAX_TIME: SignedDuration = SignedDuration::from_hours(36_525 * 24);

/// How many errors are printed, and how many warnings. The rest are only counted.
pub const MAX_SHOWN: usize = 50;
