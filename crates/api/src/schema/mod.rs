//! The JSON schema of each kind at each version.

pub(crate) mod markers;
