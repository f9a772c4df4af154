//! Reads manifests and job traces, and reports what is wrong with them.
