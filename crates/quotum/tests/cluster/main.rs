//! The real binary against a real control plane.

mod chart;
mod install;
